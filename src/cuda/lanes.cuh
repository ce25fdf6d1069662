#pragma once

#include <cstdint>

#include "kernels/portable/rows.h"
#include "kernels/portable/scalar.h"

namespace circuitsweep::cuda {

using kernels::RowGroup;
using kernels::WeightedRow;

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xffffffffU;

// One warp, or a whole block of kThreads. portable/rows.h says what each function does. Every call ends with
// a barrier, so that a kernel may read what any lane has just written.
template <int kThreads>
class CudaLanes {
 public:
  static constexpr int kCachedColumns = 1 << 30;  // Mix takes one sum per call, so it needs no chunks
  static constexpr int kTogether = 1;             // the warps of a block share keys through the cache

  __device__ explicit CudaLanes(float* scratch) : scratch_(scratch) {}

  __device__ float* scratch() const { return scratch_; }
  __device__ static void prefetch(const float* /*x*/, int /*n*/) {}  // other warps hide the wait

  template <class F>
  __device__ static void each(int n, F f) {
    for (int i = lane(); i < n; i += kThreads) f(i);
    barrier();
  }

  // A thread reads several values before it stores any. In `each`, every read waits for the store before it,
  // which might have changed the value.
  template <class T, class F>
  __device__ static void fill(int n, T* out, F f) {
    constexpr int kAtOnce = kThreads == kWarp ? 2 : 4;
    for (int first = lane(); first < n; first += kAtOnce * kThreads) {
      T values[kAtOnce];
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) values[k] = f(column(first, k, n));
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        if (first + k * kThreads < n) out[first + k * kThreads] = values[k];
      }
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

  // Eight lanes take each row.
  template <class Row>
  __device__ static void dots(RowGroup<1> xs, int n, int count, Row row, RowGroup<1> outs) {
    constexpr int kTeam = 8;
    const float* x = xs[0];
    float* out = outs[0];
    const int member = lane() % kTeam;
    const int padded = kernels::with_padding(count);
    for (int first = 0; first < padded; first += kThreads / kTeam) {
      const int j = first + lane() / kTeam;
      float total = 0;
      if (j < count) {
        const float* y = row(j);
        if (n % 4 == 0 &&
            (reinterpret_cast<std::uintptr_t>(x) | reinterpret_cast<std::uintptr_t>(y)) % 16 == 0) {
#pragma unroll 2
          for (int i = member; i < n / 4; i += kTeam) {
            const float4 a = reinterpret_cast<const float4*>(x)[i];
            const float4 b = reinterpret_cast<const float4*>(y)[i];
            total += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
          }
        } else {
          for (int i = member; i < n; i += kTeam) total += x[i] * y[i];
        }
      }
      for (int distance = kTeam / 2; distance > 0; distance /= 2)
        total += __shfl_xor_sync(kWholeWarp, total, distance);
      if (j < padded && member == 0) out[j] = total;
    }
    barrier();
  }

  template <class Row>
  __device__ static void weigh(RowGroup<1> weights, int n, int count, Row row, RowGroup<1> out) {
    combine(n, count, [=](int j) { return WeightedRow{row(j), weights[0][j]}; }, out[0]);
  }

  template <class Term>
  __device__ static void combine(int n, int count, Term term, float* out) {
    if (n <= 2 * kThreads) {
      combine_columns<2>(n, count, term, out);
    } else if (kThreads == kWarp || n <= 4 * kThreads) {
      combine_columns<4>(n, count, term, out);
    } else if (n % (8 * kThreads) == 0) {
      combine_columns<8>(n, count, term, out);
    } else {
      combine_columns<10>(n, count, term, out);
    }
    barrier();
  }

 private:
  __device__ static int lane() { return static_cast<int>(threadIdx.x) % kThreads; }

  // A thread's k-th column from `first` on. Past the end it is `first` again, which is safe to read.
  __device__ static int column(int first, int k, int n) {
    return first + k * kThreads < n ? first + k * kThreads : first;
  }

  __device__ static void barrier() {
    if constexpr (kThreads == kWarp) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

  template <class F, class Join>
  __device__ static float reduce(int n, F f, float start, Join join) {
    float value = start;
#pragma unroll 4
    for (int i = lane(); i < n; i += kThreads) value = join(value, f(i));
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      value = join(value, __shfl_xor_sync(kWholeWarp, value, distance));
    if constexpr (kThreads > kWarp) {
      __shared__ float by_warp[kThreads / kWarp];
      by_warp[lane() / kWarp] = value;
      barrier();
      value = start;
      for (const float part : by_warp) value = join(value, part);
    }
    barrier();
    return value;
  }

  template <int kColumns, class Term>
  __device__ static void combine_columns(int n, int count, Term term, float* out) {
    for (int first = lane(); first < n; first += kColumns * kThreads) {
      float totals[kColumns] = {};
#pragma unroll(kColumns > 4 ? 2 : 4)
      for (int j = 0; j < count; ++j) {
        const WeightedRow next = term(j);
#pragma unroll
        for (int c = 0; c < kColumns; ++c) {
          if (first + c * kThreads < n) totals[c] += next.weight * next.row[first + c * kThreads];
        }
      }
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        if (first + c * kThreads < n) out[first + c * kThreads] = totals[c];
      }
    }
  }

  float* scratch_;
};

}  // namespace circuitsweep::cuda
