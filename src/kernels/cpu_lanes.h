#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "kernels/cpu_kernels.h"
#include "kernels/portable/rows.h"
#include "kernels/portable/scalar.h"

namespace circuitsweep::kernels {

template <int kWidth>
struct FloatVector {
  using Type [[gnu::vector_size(4 * kWidth)]] = float;
};
template <int kWidth>
using VectorOf = FloatVector<kWidth>::Type;

// One thread's SIMD lanes, kWidth floats wide. portable/rows.h says what each function does.
template <int kWidth>
class CpuLanes {
 public:
  // Mix sums this many columns at a time. That many columns of Tuning::mix_slots slots fit in a core's
  // first-level cache.
  static constexpr int kCachedColumns = 128;
  static constexpr int kTogether = kRowsTogether;
  using Group = RowGroup<kTogether>;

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

  template <class T, class F>
  static void fill(int n, T* out, F f) {
    each(n, [=](int i) { out[i] = f(i); });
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
  static void dots(const Group& x, int n, int count, Row row, const Group& out) {
    const auto of_width = [&](int width) {
      x.count == 1 ? dots_of<1>(x, width, count, row, out) : dots_of<kTogether>(x, width, count, row, out);
    };
    n == 64 ? of_width(64) : of_width(n);  // most models' d_head is worth unrolling
  }

  template <class Row>
  static void weigh(const Group& weights, int n, int count, Row row, const Group& out) {
    constexpr int kVectors = kWidth == 16 ? 4 : 2;  // AVX-512 has twice the registers
    int i = 0;
    for (; weights.count > 1 && i + kVectors * kWidth <= n; i += kVectors * kWidth)
      weigh_vectors<kVectors>(weights, i, count, row, out);
    for (int t = 0; i < n && t < weights.count; ++t)
      combine(n - i, count, [&](int j) { return WeightedRow{row(j) + i, weights[t][j]}; }, out[t] + i);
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
  template <int kCount>
  using Vectors = Vector[kCount];  // NOLINT(modernize-avoid-c-arrays): std::array drops the vector attribute

  template <class F, class Join>
  static float reduce(int n, F f, float start, Join join) {
    std::array<float, kWidth> partial;
    partial.fill(start);
    int i = 0;
    if (n >= 8 * kWidth) {  // four chains of additions hide each other's latency
      std::array<float, 4 * kWidth> chains;
      chains.fill(start);
      for (; i + 4 * kWidth <= n; i += 4 * kWidth) {
#pragma GCC unroll 4
        for (int c = 0; c < 4 * kWidth; c += kWidth)
          each(kWidth, [&](int k) { chains[c + k] = join(chains[c + k], f(i + c + k)); });
      }
      each(kWidth, [&](int k) {
        partial[k] =
            join(join(chains[k], chains[kWidth + k]), join(chains[2 * kWidth + k], chains[3 * kWidth + k]));
      });
    }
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

  static void load(Vector& to, const float* from) { std::memcpy(&to, from, sizeof(to)); }

  // Leaves in lane l of sums[0] the total of the lanes of sums[l].
  template <int... kLane>
  static void add_across(Vectors<kWidth>& sums, std::integer_sequence<int, kLane...> /*lanes*/) {
#pragma GCC unroll 4
    for (int left = kWidth / 2; left > 0; left /= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < left; ++i) {
        sums[i] = __builtin_shufflevector(sums[2 * i], sums[2 * i + 1], (2 * kLane)...) +
                  __builtin_shufflevector(sums[2 * i], sums[2 * i + 1], (2 * kLane + 1)...);
      }
    }
  }

  // Takes kWidth dot products at a time, so that one add_across finishes all of them.
  template <int kRows, class Row>
  static void dots_of(const Group& x, int n, int count, Row row, const Group& out) {
    constexpr int kOthers = kWidth / kRows;
    int first = 0;
    for (; first < count; first += kOthers) {
      Vectors<kWidth> sums = {};
#pragma GCC unroll 16
      for (int j = 0; j < kOthers; ++j) {
        const float* y = row(least(first + j, count - 1));
#pragma GCC unroll 4
        for (int i = 0; i + kWidth <= n; i += kWidth) {
          Vector b;
          load(b, y + i);
#pragma GCC unroll 4
          for (int t = 0; t < kRows; ++t) {
            Vector a;
            load(a, x[t] + i);
            sums[t * kOthers + j] += a * b;
          }
        }
      }
      add_across(sums, std::make_integer_sequence<int, kWidth>());
#pragma GCC unroll 4
      for (int t = 0; t < kRows; ++t)
        std::memcpy(out[t] + first, reinterpret_cast<const float*>(&sums[0]) + t * kOthers,
                    kOthers * sizeof(float));
    }
    for (; first % kPadding != 0; first += kOthers) {
      for (int t = 0; t < kRows; ++t) std::fill_n(out[t] + first, kOthers, 0);
    }
    for (int i = n - n % kWidth; i < n; ++i) {
      for (int t = 0; t < x.count; ++t) {
        for (int j = 0; j < count; ++j) out[t][j] += x[t][i] * row(j)[i];
      }
    }
  }

  template <int kVectors, class Row>
  static void weigh_vectors(const Group& weights, int first, int count, Row row, const Group& out) {
    Vectors<kTogether * kVectors> totals = {};
    for (int j = 0; j < count; ++j) {
      const float* y = row(j) + first;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        Vector values;
        load(values, y + v * kWidth);
#pragma GCC unroll 4
        for (int t = 0; t < kTogether; ++t) totals[t * kVectors + v] += weights[t][j] * values;
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kTogether * kVectors; ++i)
      std::memcpy(out[i / kVectors] + first + i % kVectors * kWidth, &totals[i], sizeof(Vector));
  }

  // The sums stay in registers while the terms stream past.
  template <int kVectors, class Term>
  static void combine_vectors(int first, int count, Term term, float* out) {
    Vectors<kVectors> totals = {};
    for (int j = 0; j < count; ++j) {
      const WeightedRow next = term(j);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        Vector values;
        load(values, next.row + first + v * kWidth);
        totals[v] += next.weight * values;
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) std::memcpy(out + first + v * kWidth, &totals[v], sizeof(Vector));
  }

  float* scratch_;
};

}  // namespace circuitsweep::kernels
