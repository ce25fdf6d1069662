// A strip holds, for each block, its rows' Balances and then [chunk][kRows][kChunk], so that a step reads one
// run of memory. Both operands end in zeros, up to a whole triple.

#include "kernels/paired_product.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/panels.h"

namespace circuitsweep::kernels {
namespace {

using namespace panels;

constexpr Index kRows = kPairedRows;
constexpr Index kVectors = 2;  // with kRows, sums that fill 24 of the 32 registers
constexpr Index kPanel = kVectors * kLanes;
constexpr Index kPanels = kPairedColumns / kPanel;
constexpr Index kTriple = 3;        // words: a pair, and one that is multiplied plainly
constexpr Index kChunkVectors = 3;  // the fewest that hold an even number of triples
constexpr Index kChunk = kChunkVectors * kLanes;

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
float inverse(float scale) { return scale > 0 ? 1 / scale : 0; }

// Every other pair starts negated, in both a and b. Otherwise the pairs of a row whose values have one sign,
// as activations may, would add up to far more than its products, and their rounding errors with them.
constexpr float sign_of(Index word) { return word % (2 * kTriple) == 0 ? -1 : 1; }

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
  constexpr std::array<__mmask16, kChunkVectors> kStartsPair{0x9249, 0x4924, 0x2492};

  Vectors<kChunkVectors> squares = {};
  for (Index word = 0; word < depth; word += kChunk) {
#pragma GCC unroll 3
    for (Index v = 0; v < kChunkVectors; ++v) {
      const __m512 x = load(from, depth, word + v * kLanes);
      squares[v] = _mm512_fmadd_ps(x, x, squares[v]);
    }
  }
  const float scale = std::sqrt(add_lanes(squares[0] + squares[1] + squares[2]) / static_cast<float>(depth));
  const float factor = inverse(scale);
  Vectors<kChunkVectors> pairs = {};
  for (Index word = 0; word < depth; word += kChunk) {
#pragma GCC unroll 3
    for (Index v = 0; v < kChunkVectors; ++v) {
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
  constexpr Index kRowsAhead = 16;
  Vectors<kVectors> squares = {};
  for (Index word = 0; word < round_up(depth, kTriple); ++word, from += stride) {
#pragma GCC unroll 2
    for (Index v = 0; v < kVectors; ++v) {
      __builtin_prefetch(from + kRowsAhead * stride + v * kLanes);
      const __m512 x = word < depth ? _mm512_loadu_ps(from + v * kLanes) : _mm512_setzero_ps();
      _mm512_store_ps(panel + word * kPanel + v * kLanes, x);
      squares[v] = _mm512_fmadd_ps(x, x, squares[v]);
    }
  }
  Balances<kPanel> balances{};
  alignas(64) std::array<float, kPanel> factors{};
  for (Index v = 0; v < kVectors; ++v)
    _mm512_store_ps(&balances.scales[v * kLanes],
                    _mm512_maskz_sqrt_ps(first_lanes(kLanes), squares[v] / static_cast<float>(depth)));
  std::ranges::transform(balances.scales, factors.begin(), inverse);

  Vectors<kVectors> pairs = {};
  for (Index word = 0; word < depth; word += kTriple) {
#pragma GCC unroll 2
    for (Index v = 0; v < kVectors; ++v) {
      auto* x = reinterpret_cast<__m512*>(panel + word * kPanel) + v;
      const __m512 factor = _mm512_load_ps(&factors[v * kLanes]);
      x[0] *= sign_of(word) * factor;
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
  const float* later;  // this step's share of the next strip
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
          : "+&v"(sums[row * kVectors + v]), "=&v"(first), "=&v"(second)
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
  const float* later = step.later;
  for (Index word = 0; word < step.depth; word += kChunk) {
    const float* a = step.strip + kHeader + word * kRows;
    const float* soon = a + kRows * kChunk;
    for (const float* end = a + std::min(kChunk, step.depth - word); a < end;
         a += kTriple, b += kTriple * kPanel) {
      // The next chunk goes to the first-level cache; the next strip, and the next block of b, to the second.
      for (Index line = 0; line < kTriple * kRows; line += kLanes) __builtin_prefetch(soon + line);
      soon += kTriple * kRows;
      __builtin_prefetch(later, 0, 2);
      later += kTriple * kRows / kPanels;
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
  const Index pitch = round_up(block.depth, kTriple) * kPanel;
  const Region b = block.b();
  if (shape.transposed) pack_transposed(b, kPanel, pitch, packed);
  std::array<Balances<kPanel>, kPanels> columns{};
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
                      .later = strip + strip_floats + index * kRows * block.depth / kPanels,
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

// Zen 4 alone. Intel's adders share their ports with its multipliers. Zen 5's multipliers are twice as wide,
// but it loads no more values a cycle, and add_triple needs a load for every term.
bool can_pair() { return can_stream({}) && __builtin_cpu_is("amdfam19h"); }

bool pays_to_pair(const ProductShape& shape) {
  return shape.normwise && !shape.bfloat16 && shape.m >= kLeastPaired.m && shape.n >= kLeastPaired.n &&
         shape.k >= kLeastPaired.k && shape.n % kPanel == 0 && can_pair();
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
