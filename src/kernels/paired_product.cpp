// A strip holds, for each block, its rows' Balances and then [chunk][kRows][kChunk], so that a step reads one
// run of memory. Both operands end in zeros, up to a whole triple.

#include "kernels/paired_product.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "kernels/panels.h"

namespace circuitsweep::kernels {
namespace {

using namespace panels;

constexpr Index kRows = kPairedRows;
constexpr Index kVectors = 2;  // with kRows, sums that fill 24 of the 32 registers
constexpr Index kPanel = kVectors * kLanes;
constexpr Index kChunk = 3 * kLanes;  // words: whole vectors, and an even number of triples

// Of a strip's rows or a panel's columns. A product is (its paired sum − both `pairs`) × both `scales`.
template <Index kCount>
struct alignas(64) Balances {
  std::array<float, kCount> scales;
  std::array<float, kCount> pairs;
};
constexpr Index kHeader = sizeof(Balances<kRows>) / sizeof(float);

Index block_depth(const ProductShape& shape) { return even_share(shape.k, kPairedDepth, kChunk); }
Index block_floats(const ProductShape& shape) {
  return kHeader + kRows * round_up(block_depth(shape), kChunk);
}

// A row of zeros has the scale 0, and so gives exact zeros.
float inverse(float scale) { return 1 / std::max(scale, std::numeric_limits<float>::min()); }

// Every other pair starts negated, in both a and b. Otherwise the pairs of a row whose values have one sign,
// as activations may, would add up to far more than its products, and their rounding errors with them.
constexpr float sign_of(Index word) { return word % 6 == 0 ? -1 : 1; }

CIRCUITSWEEP_AVX512 float add_lanes(__m512 x) {
  const __m256 half = __builtin_shufflevector(x, x, 0, 1, 2, 3, 4, 5, 6, 7) +
                      __builtin_shufflevector(x, x, 8, 9, 10, 11, 12, 13, 14, 15);
  const __m128 quarter = _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
  return (quarter[0] + quarter[1]) + (quarter[2] + quarter[3]);
}

// Zeros past the row's end.
CIRCUITSWEEP_AVX512 [[gnu::always_inline]] inline __m512 load(const float* row, Index depth, Index word) {
  return _mm512_maskz_loadu_ps(first_lanes(std::max<Index>(depth - word, 0)), row + word);
}

CIRCUITSWEEP_AVX512 void balance_row(const float* from, Index depth, Index row, float* block) {
  alignas(64) static constexpr auto kSigns = [] {
    std::array<float, kChunk> signs{};
    for (Index word = 0; word < kChunk; ++word) signs[word] = sign_of(word);
    return signs;
  }();
  constexpr std::array<__mmask16, 3> kStartsPair{0x9249, 0x4924, 0x2492};

  Vectors<3> magnitudes = {};
  for (Index word = 0; word < depth; word += kChunk) {
#pragma GCC unroll 3
    for (Index v = 0; v < 3; ++v) magnitudes[v] += _mm512_abs_ps(load(from, depth, word + v * kLanes));
  }
  const float scale = add_lanes(magnitudes[0] + magnitudes[1] + magnitudes[2]) / static_cast<float>(depth);
  const float factor = inverse(scale);
  Vectors<3> pairs = {};
  for (Index word = 0; word < depth; word += kChunk) {
#pragma GCC unroll 3
    for (Index v = 0; v < 3; ++v) {
      const __m512 x = load(from, depth, word + v * kLanes) * (factor * _mm512_load_ps(&kSigns[v * kLanes]));
      _mm512_store_ps(block + kHeader + word * kRows + row * kChunk + v * kLanes, x);
      pairs[v] = _mm512_mask3_fmadd_ps(x, load(from, depth, word + v * kLanes + 1) * factor, pairs[v],
                                       kStartsPair[v]);
    }
  }
  auto& balances = *reinterpret_cast<Balances<kRows>*>(block);
  balances.scales[row] = scale;
  balances.pairs[row] = add_lanes(pairs[0] + pairs[1] + pairs[2]);
}

// `from` has `depth` rows, `stride` floats apart, and may be `panel`.
CIRCUITSWEEP_AVX512 Balances<kPanel> balance_panel(const float* from, Index stride, Index depth,
                                                   float* panel) {
  Vectors<kVectors> magnitudes = {};
  for (Index word = 0; word < round_up(depth, 3); ++word, from += stride) {
#pragma GCC unroll 2
    for (Index v = 0; v < kVectors; ++v) {
      __builtin_prefetch(from + 16 * stride + v * kLanes);
      const __m512 x = word < depth ? _mm512_loadu_ps(from + v * kLanes) : _mm512_setzero_ps();
      _mm512_store_ps(panel + word * kPanel + v * kLanes, x);
      magnitudes[v] += _mm512_abs_ps(x);
    }
  }
  Balances<kPanel> balances{};
  alignas(64) std::array<float, kPanel> factors{};
  for (Index v = 0; v < kVectors; ++v)
    _mm512_store_ps(&balances.scales[v * kLanes], magnitudes[v] / static_cast<float>(depth));
  std::ranges::transform(balances.scales, factors.begin(), inverse);

  Vectors<kVectors> pairs = {};
  float sign = sign_of(0);
  for (Index word = 0; word < depth; word += 3, sign = -sign) {
#pragma GCC unroll 2
    for (Index v = 0; v < kVectors; ++v) {
      auto* x = reinterpret_cast<__m512*>(panel + word * kPanel) + v;
      const __m512 factor = _mm512_load_ps(&factors[v * kLanes]);
      x[0] *= sign * factor;
      x[kVectors] *= factor;
      x[2 * kVectors] *= factor;
      pairs[v] = _mm512_fmadd_ps(x[0], x[kVectors], pairs[v]);
    }
  }
  for (Index v = 0; v < kVectors; ++v) _mm512_store_ps(&balances.pairs[v * kLanes], pairs[v]);
  return balances;
}

// One strip's block times one panel.
struct Step {
  const float* strip;
  const float* next_strip;
  Index depth;
  const float* panel;
  const Balances<kPanel>* columns;
  float* c;
  Index c_stride;
  bool accumulate;
};

// Each instruction reads a from memory, since a broadcast of its own would take an adder's turn.
template <Index kHeight>
CIRCUITSWEEP_AVX512 [[gnu::always_inline]] inline void add_triple(const float* a, const float* b,
                                                                  Vectors<kHeight * kVectors>& sums) {
#pragma GCC unroll 2
  for (Index v = 0; v < kVectors; ++v) {
    const __m512 b0 = _mm512_load_ps(b + v * kLanes);
    const __m512 b1 = _mm512_load_ps(b + v * kLanes + kPanel);
    const __m512 b2 = _mm512_load_ps(b + v * kLanes + 2 * kPanel);
#pragma GCC unroll 12
    for (Index row = 0; row < kHeight; ++row) {
      const float* x = a + row * kChunk;
      __m512 first;
      __m512 second;
      asm volatile(
          "vfmadd231ps %5%{1to16%}, %8, %0\n\t"
          "vaddps %3%{1to16%}, %7, %1\n\t"
          "vaddps %4%{1to16%}, %6, %2\n\t"
          "vfmadd231ps %2, %1, %0"
          : "+v"(sums[row * kVectors + v]), "=&v"(first), "=&v"(second)
          : "m"(x[0]), "m"(x[1]), "m"(x[2]), "v"(b0), "v"(b1), "v"(b2));
    }
  }
}

template <Index kHeight>
CIRCUITSWEEP_AVX512 void run_step(const Step& shared, Prefetcher& next_b) {
  const Step step = shared;  // copies, which can stay in registers
  Prefetcher block = next_b;
  Vectors<kHeight * kVectors> sums;
#pragma GCC unroll 24
  for (Index i = 0; i < kHeight * kVectors; ++i) {
    sums[i] = _mm512_setzero_ps();
    __builtin_prefetch(step.c + i / kVectors * step.c_stride + i % kVectors * kLanes, 1);
  }
  const float* b = step.panel;
  const float* later = step.next_strip;
  for (Index word = 0; word < step.depth; word += kChunk) {
    const float* a = step.strip + kHeader + word * kRows;
    const float* soon = a + kRows * kChunk;
    for (const float* end = a + std::min(kChunk, step.depth - word); a < end; a += 3, b += 3 * kPanel) {
      for (Index line = 0; line < 3; ++line) __builtin_prefetch(soon + line * kLanes);
      soon += 3 * kRows;
      __builtin_prefetch(later, 0, 2);
      later += kRows;
      block.step<2>();
      add_triple<kHeight>(a, b, sums);
    }
  }
  const auto& rows = *reinterpret_cast<const Balances<kRows>*>(step.strip);
#pragma GCC unroll 24
  for (Index i = 0; i < kHeight * kVectors; ++i) {
    const Index row = i / kVectors;
    const Index column = i % kVectors * kLanes;
    const __m512 product = (sums[i] - (rows.pairs[row] + _mm512_load_ps(&step.columns->pairs[column]))) *
                           (rows.scales[row] * _mm512_load_ps(&step.columns->scales[column]));
    float* to = step.c + row * step.c_stride + column;
    _mm512_storeu_ps(to, step.accumulate ? product + _mm512_loadu_ps(to) : product);
  }
  next_b = block;
}

template <Index... kIndex>
constexpr auto steps_by_height(std::integer_sequence<Index, kIndex...> /*all*/) {
  return std::array{run_step<kIndex + 1>...};
}

void multiply_block(Block block, Block next, float* packed) {
  static constexpr auto kSteps = steps_by_height(std::make_integer_sequence<Index, kRows>());
  const ProductShape& shape = block.tile->shape;
  const Index pitch = round_up(block.depth, 3) * kPanel;
  const Region b = block.b();
  if (shape.transposed) pack_transposed(b, kPanel, pitch, packed);
  std::array<Balances<kPanel>, kPairedColumns / kPanel> columns{};
  for (Index index = 0; index < shape.n / kPanel; ++index) {
    float* panel = packed + index * pitch;
    columns[index] = shape.transposed
                         ? balance_panel(panel, kPanel, block.depth, panel)
                         : balance_panel(reinterpret_cast<const float*>(b.first) + index * kPanel,
                                         shape.b_stride, block.depth, panel);
  }

  Prefetcher next_b{next.b()};
  const Index strip_floats = balanced_strip_floats(shape);
  const float* strip = static_cast<const float*>(block.tile->product.a) +
                       block.first / block_depth(shape) * block_floats(shape);
  for (Index row = 0; row < shape.m; row += kRows, strip += strip_floats) {
    for (Index index = 0; index < shape.n / kPanel; ++index) {
      const Step step{.strip = strip,
                      .next_strip = strip + strip_floats + index * kRows * block.depth / 3,
                      .depth = block.depth,
                      .panel = packed + index * pitch,
                      .columns = &columns[index],
                      .c = block.tile->product.c + row * shape.c_stride + index * kPanel,
                      .c_stride = shape.c_stride,
                      .accumulate = shape.accumulate || block.first > 0};
      kSteps[std::min(kRows, shape.m - row) - 1](step, next_b);
    }
  }
}

}  // namespace

// Zen 4 and later.
bool has_separate_adders() { return can_stream({}) && __builtin_cpu_is("amd"); }

// Balancing a takes as long as a few dozen columns do, and b as a few rows.
bool pays_to_pair(const ProductShape& shape) {
  return shape.normwise && !shape.bfloat16 && shape.m >= 48 && shape.k >= 192 && shape.n >= 256 &&
         shape.n % kPanel == 0 && has_separate_adders();
}

std::int64_t balanced_strip_floats(const ProductShape& shape) {
  return ceil_div(shape.k, block_depth(shape)) * block_floats(shape);
}

void balance_strip(const ProductShape& shape, const float* a, std::int64_t rows, float* out) {
  const Index depth = block_depth(shape);
  for (Index row = 0; row < rows; ++row) {
    for (Index first = 0; first < shape.k; first += depth) {
      balance_row(a + row * shape.a_stride + first, std::min(depth, shape.k - first), row,
                  out + first / depth * block_floats(shape));
    }
  }
}

void paired_product(const Tile& tile, const Tile* next, float* scratch) {
  for_each_block(tile, next, block_depth,
                 [&](Block block, Block following) { multiply_block(block, following, scratch); });
}

}  // namespace circuitsweep::kernels
