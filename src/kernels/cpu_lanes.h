#pragma once

#include <array>
#include <cstring>

#include "kernels/rows.h"
#include "kernels/scalar.h"

namespace circuitsweep::kernels {

template <int kWidth>
struct FloatVector {
  using Type [[gnu::vector_size(4 * kWidth)]] = float;
};
template <int kWidth>
using VectorOf = FloatVector<kWidth>::Type;

// One thread's SIMD lanes, kWidth floats wide. rows.h has the contract.
template <int kWidth>
class CpuLanes {
 public:
  // 512 bytes of each of a large model's 500 sources fit in a core's second-level cache.
  static constexpr int kCachedColumns = 128;

  explicit CpuLanes(float* scratch) : scratch_(scratch) {}

  float* scratch() const { return scratch_; }

  static void prefetch(const float* x, int n) {
    for (int i = 0; i < n; i += 16) __builtin_prefetch(x + i, 0, /*second-level cache*/ 2);
  }

  template <class F>
  static void each(int n, F f) {
#pragma omp simd
    for (int i = 0; i < n; ++i) f(i);
  }

  template <class F>
  static float sum(int n, F f) {
    return reduce(n, f, 0, [](float a, float b) { return a + b; });
  }

  template <class F>
  static float max(int n, F f) {
    return reduce(n, f, kMinusInfinity, [](float a, float b) { return a > b ? a : b; });
  }

  template <class Row>
  static void dots(const float* x, int n, int count, Row row, float* out) {
    if (n == 64) {  // most models' d_head, worth unrolling
      for (int j = 0; j < count; ++j) out[j] = dot(x, row(j), 64);
    } else {
      for (int j = 0; j < count; ++j) out[j] = dot(x, row(j), n);
    }
  }

  template <class Term>
  static void combine(int n, int count, Term term, float* out) {
    int i = 0;
    for (; i + 8 * kWidth <= n; i += 8 * kWidth) combine_vectors<8>(i, count, term, out);
    for (; i + 4 * kWidth <= n; i += 4 * kWidth) combine_vectors<4>(i, count, term, out);
    for (; i + kWidth <= n; i += kWidth) combine_vectors<1>(i, count, term, out);
    for (; i < n; ++i) {
      float total = 0;
      for (int j = 0; j < count; ++j) total += term(j).weight * term(j).row[i];
      out[i] = total;
    }
  }

 private:
  using Vector = VectorOf<kWidth>;

  template <class F, class Join>
  static float reduce(int n, F f, float start, Join join) {
    std::array<float, kWidth> partial;
    partial.fill(start);
    int i = 0;
    for (; i + kWidth <= n; i += kWidth)
      each(kWidth, [&](int k) { partial[k] = join(partial[k], f(i + k)); });
    float rest = start;
    for (; i < n; ++i) rest = join(rest, f(i));
    return join(fold<kWidth>(partial, join), rest);
  }

  template <int kCount, class Join>
  static float fold(const std::array<float, kCount>& values, Join join) {
    if constexpr (kCount == 1) {
      return values[0];
    } else {
      std::array<float, kCount / 2> halved;
      each(kCount / 2, [&](int k) { halved[k] = join(values[k], values[kCount / 2 + k]); });
      return fold<kCount / 2>(halved, join);
    }
  }

  template <int kCount>
  static float total_of(const VectorOf<kCount>& values) {
    if constexpr (kCount == 4) {
      return (values[0] + values[2]) + (values[1] + values[3]);
    } else {
      using Half = VectorOf<kCount / 2>;
      Half low;
      Half high;
      std::memcpy(&low, &values, sizeof(Half));
      std::memcpy(&high, reinterpret_cast<const char*>(&values) + sizeof(Half), sizeof(Half));
      return total_of<kCount / 2>(low + high);
    }
  }

  static float dot(const float* x, const float* y, int n) {
    Vector products{};
    int i = 0;
#pragma GCC unroll 4
    for (; i + kWidth <= n; i += kWidth) {
      Vector a;
      Vector b;
      std::memcpy(&a, x + i, sizeof(a));
      std::memcpy(&b, y + i, sizeof(b));
      products += a * b;
    }
    float total = total_of<kWidth>(products);
    for (; i < n; ++i) total += x[i] * y[i];
    return total;
  }

  // The sums stay in registers while the terms stream past.
  template <int kVectors, class Term>
  static void combine_vectors(int first, int count, Term term, float* out) {
    Vector totals[kVectors] = {};  // NOLINT(modernize-avoid-c-arrays): std::array drops the vector attribute
    for (int j = 0; j < count; ++j) {
      const WeightedRow next = term(j);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        Vector values;
        std::memcpy(&values, next.row + first + v * kWidth, sizeof(values));
        totals[v] += next.weight * values;
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) std::memcpy(out + first + v * kWidth, &totals[v], sizeof(Vector));
  }

  float* scratch_;
};

}  // namespace circuitsweep::kernels
