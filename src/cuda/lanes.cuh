#pragma once

#include <cstdint>

#include "kernels/portable/rows.h"
#include "kernels/portable/scalar.h"

namespace circuitsweep::cuda {

using kernels::RowGroup;
using kernels::WeightedRow;

inline constexpr int kWarp = 32;
inline constexpr int kLargestBlock = 512;
inline constexpr int kColumnsPerThread = 8;  // in a block

// The threads that share one row of a kernel's grid.
enum class Team { Warp, Block };

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not for device code

// portable/rows.h says what each function does. Every call ends with a barrier, so that a kernel may read
// what any lane has just written.
template <Team kTeam>
class CudaLanes {
 public:
  static constexpr int kCachedColumns = 1 << 30;  // Mix takes one sum per call, so it needs no chunks
  static constexpr int kTogether = 1;             // the warps of a block share keys through the cache

  __device__ explicit CudaLanes(float* scratch) : scratch_(scratch) {}

  __device__ float* scratch() const { return scratch_; }
  __device__ static void prefetch(const float* /*x*/, int /*n*/) {}  // other warps hide the wait

  template <class F>
  __device__ static void each(int n, F f) {
    for (int i = lane(); i < n; i += size()) f(i);
    barrier();
  }

  // A thread reads several values before it stores any. In `each`, every read waits for the store before it,
  // which might have changed the value.
  template <class T, class F>
  __device__ static void fill(int n, T* out, F f) {
    constexpr int kAtOnce = kTeam == Team::Warp ? 2 : 4;
    for (int first = first_column(kAtOnce); first < n; first += kAtOnce * size()) {
      T values[kAtOnce];
#pragma unroll
      for (int c = 0; c < kAtOnce; ++c) values[c] = f(first + c * kWarp < n ? first + c * kWarp : first);
      store(values, n - first, out + first);
    }
    barrier();
  }

  template <class F>
  __device__ static float sum(int n, F f) {
    return reduce(n, f, 0, [](float a, float b) { return a + b; });
  }

  template <class F>
  __device__ static float max(int n, F f) {
    return reduce(n, f, kernels::kMinusInfinity, [](float a, float b) { return fmaxf(a, b); });
  }

  template <class Term>
  __device__ static void combine(int n, int count, Term term, float* out) {
    constexpr int kColumns = kTeam == Team::Warp ? 2 : kColumnsPerThread;
    for (int first = first_column(kColumns); first < n; first += kColumns * size()) {
      float totals[kColumns] = {};
#pragma unroll 2
      for (int j = 0; j < count; ++j) {
        const WeightedRow next = term(j);
#pragma unroll
        for (int c = 0; c < kColumns; ++c) {
          if (first + c * kWarp < n) totals[c] += next.weight * next.row[first + c * kWarp];
        }
      }
      store(totals, n - first, out + first);
    }
    barrier();
  }

  template <class Row>
  __device__ static void dots(RowGroup<1> xs, int n, int count, Row row, RowGroup<1> outs) {
    static_assert(kTeam == Team::Warp);
    const int member = lane() % kLanesPerRow;
    const int padded = kernels::with_padding(count);
#pragma unroll 2
    for (int j = lane() / kLanesPerRow; j < padded; j += kWarp / kLanesPerRow) {
      float total = j < count ? partial_dot(xs[0], row(j), n, member) : 0;
      for (int distance = kLanesPerRow / 2; distance > 0; distance /= 2) total += exchange(total, distance);
      if (member == 0) outs[0][j] = total;
    }
    barrier();
  }

  template <class Row>
  __device__ static void weigh(RowGroup<1> weights, int n, int count, Row row, RowGroup<1> out) {
    static_assert(kTeam == Team::Warp);
    if (n % 4 != 0)
      return combine(n, count, [=](int j) { return WeightedRow{row(j), weights[0][j]}; }, out[0]);
    // A lane sums two runs of four columns over a quarter of the rows.
    constexpr int kRuns = 2;
    constexpr int kRunStride = 4 * kLanesPerRow;
    for (int start = 0; start < n; start += kRuns * kRunStride) {
      const int first = start + 4 * (lane() % kLanesPerRow);
      float totals[kRuns][4] = {};
#pragma unroll 4
      for (int j = lane() / kLanesPerRow; j < count; j += kWarp / kLanesPerRow) {
        const float* values = row(j) + first;
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
          if (first + run * kRunStride < n) add_four(weights[0][j], values + run * kRunStride, totals[run]);
        }
      }
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        if (start + run * kRunStride >= n) break;
#pragma unroll
        for (int c = 0; c < 4; ++c) {
          float total = totals[run][c];
          for (int distance = kLanesPerRow; distance < kWarp; distance *= 2)
            total += exchange(total, distance);
          const int column = first + run * kRunStride + c;
          if (lane() < kLanesPerRow && column < n) out[0][column] = total;
        }
      }
    }
    barrier();
  }

 private:
  // In attention, a warp reads four keys or values at once, and each lane reads 16 bytes of one.
  static constexpr int kLanesPerRow = 8;

  __device__ static int size() { return kTeam == Team::Warp ? kWarp : static_cast<int>(blockDim.x); }
  __device__ static int lane() {
    return static_cast<int>(kTeam == Team::Warp ? threadIdx.x % kWarp : threadIdx.x);
  }

  // The first of a thread's `columns` columns. They lie a warp apart, so that a warp reads whole cache lines.
  __device__ static int first_column(int columns) {
    return lane() / kWarp * kWarp * columns + lane() % kWarp;
  }

  // Stores a thread's columns, as far as they lie within `left` of the first.
  template <class T, int kColumns>
  __device__ static void store(const T (&values)[kColumns], int left, T* first) {
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      if (c * kWarp < left) first[c * kWarp] = values[c];
    }
  }

  __device__ static void barrier() {
    if constexpr (kTeam == Team::Warp) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

  __device__ static float exchange(float value, int distance) {
    return __shfl_xor_sync(0xffffffffU, value, distance);
  }

  __device__ static float partial_dot(const float* x, const float* y, int n, int member) {
    float total = 0;
    if (n % 4 != 0) {
      for (int i = member; i < n; i += kLanesPerRow) total += x[i] * y[i];
      return total;
    }
#pragma unroll 2
    for (int i = member; i < n / 4; i += kLanesPerRow) {
      const float4 a = reinterpret_cast<const float4*>(x)[i];
      const float4 b = reinterpret_cast<const float4*>(y)[i];
      total += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
    }
    return total;
  }

  __device__ static void add_four(float weight, const float* values, float (&totals)[4]) {
    const float4 four = *reinterpret_cast<const float4*>(values);
    totals[0] += weight * four.x;
    totals[1] += weight * four.y;
    totals[2] += weight * four.z;
    totals[3] += weight * four.w;
  }

  template <class F, class Join>
  __device__ static float reduce(int n, F f, float start, Join join) {
    float value = start;
#pragma unroll 4
    for (int i = lane(); i < n; i += size()) value = join(value, f(i));
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      value = join(value, exchange(value, distance));
    if (size() > kWarp) {
      __shared__ float by_warp[kLargestBlock / kWarp];
      if (lane() % kWarp == 0) by_warp[lane() / kWarp] = value;
      barrier();
      value = start;
      for (int warp = 0; warp < size() / kWarp; ++warp) value = join(value, by_warp[warp]);
    }
    barrier();
    return value;
  }

  float* scratch_;
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace circuitsweep::cuda
