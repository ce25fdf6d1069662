// A strip holds, for each block, its rows' Balances and then [chunk][kRows][kChunk], so that a step reads one
// run of memory. A row ends in zeros, up to a whole chunk.

#include "kernels/paired_product.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/panels.h"
#include "kernels/streamed_product.h"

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

// A row or column of zeros has the scale 0, and so gives exact zeros.
float inverse(float scale) { return scale > 0 ? 1 / scale : 0; }

// Every other pair starts negated, in both a and b. Otherwise the pairs of a row whose values have one sign,
// as activations may, would add up to far more than its products, and their rounding errors with them.
constexpr float sign_of(Index word) { return word % (2 * kTriple) == 0 ? -1 : 1; }

// Calls work(v, the chunk's first word, a vector, the same one word on), with zeros up to a whole chunk.
template <class Work>
CIRCUITSWEEP_AVX512 [[gnu::always_inline]] inline void for_each_vector(const float* row, Index depth,
                                                                       Work work) {
  Index word = 0;
  for (; word + kChunk < depth; word += kChunk) {
#pragma GCC unroll 3
    for (Index v = 0; v < kChunkVectors; ++v)
      work(v, word, _mm512_loadu_ps(row + word + v * kLanes), _mm512_loadu_ps(row + word + v * kLanes + 1));
  }
#pragma GCC unroll 3
  for (Index v = 0; v < kChunkVectors; ++v) {
    const Index first = word + v * kLanes;
    work(v, word, _mm512_maskz_loadu_ps(first_lanes(std::max<Index>(depth - first, 0)), row + first),
         _mm512_maskz_loadu_ps(first_lanes(std::max<Index>(depth - first - 1, 0)), row + first + 1));
  }
}

CIRCUITSWEEP_AVX512 void balance_row(const float* from, Index depth, Index row, float* block) {
  alignas(64) static constexpr auto kSigns = [] {
    std::array<float, kChunk> signs{};
    for (Index word = 0; word < kChunk; ++word) signs[word] = sign_of(word);
    return signs;
  }();
  static constexpr std::array<__mmask16, kChunkVectors> kStartsPair{0x9249, 0x4924, 0x2492};

  Vectors<kChunkVectors> squares = {};
  Vectors<kChunkVectors> pairs = {};
  for_each_vector(from, depth,
                  [&](Index v, Index /*word*/, __m512 x, __m512 following) CIRCUITSWEEP_AVX512_LAMBDA {
                    squares[v] = _mm512_fmadd_ps(x, x, squares[v]);
                    pairs[v] = _mm512_fmadd_ps(x, following, pairs[v]);
                  });
  const float scale =
      std::sqrt(_mm512_reduce_add_ps(squares[0] + squares[1] + squares[2]) / static_cast<float>(depth));
  Vectors<kChunkVectors> factors;
  __m512 total = _mm512_setzero_ps();
#pragma GCC unroll 3
  for (Index v = 0; v < kChunkVectors; ++v) {
    factors[v] = inverse(scale) * _mm512_load_ps(&kSigns[v * kLanes]);
    total = _mm512_mask3_fmadd_ps(pairs[v], factors[v], total, kStartsPair[v]);
  }
  for_each_vector(
      from, depth, [&](Index v, Index word, __m512 x, __m512 /*following*/) CIRCUITSWEEP_AVX512_LAMBDA {
        _mm512_store_ps(block + kHeader + word * kRows + row * kChunk + v * kLanes, x * factors[v]);
      });
  auto& balances = *reinterpret_cast<Balances<kRows>*>(block);
  balances.scales[row] = scale;
  balances.pairs[row] = _mm512_reduce_add_ps(total) * inverse(scale);
}

// Up to kRows rows of a block.
void balance_rows(Region a, float* block) {
  for (Index row = 0; row < a.rows; ++row)
    balance_row(reinterpret_cast<const float*>(a.first + row * a.stride), a.bytes / 4, row, block);
}

// The two sources of a block's strips. take() gives one, and points `later` at the one after it.
class ReadyStrips {
 public:
  // Cheaper than a Prefetcher, since a strip is one run of memory.
  struct Later {
    const float* next = nullptr;

    template <int kLocality>
    [[gnu::always_inline]] void step() {
      __builtin_prefetch(next, 0, kLocality);
      next += kTriple * kRows / kPanels;
    }
  };

  ReadyStrips(Block block, Block /*next*/, float* /*scratch*/)
      : stride_(balanced_strip_floats(block.tile->shape)),
        first_(static_cast<const float*>(block.tile->product.a) +
               block.first / block_depth(block.tile->shape) * block_floats(block.tile->shape)) {}

  const float* take(Index row, Later& later) const {
    later = {first_ + (row / kRows + 1) * stride_};
    return later.next - stride_;
  }

 private:
  Index stride_;
  const float* first_;
};

struct FreshStrips {
  using Later = Prefetcher;

  const float* take(Index row, Later& later) const {
    later = {block.a_after(row, kRows, next)};
    balance_rows(block.a(row, kRows), scratch);
    return scratch;
  }

  Block block;
  Block next;
  float* scratch;
};

// One strip's block times one panel.
struct Step {
  const float* strip;
  Index depth;
  const float* b;  // for a step that fills its panel: `depth` rows, which may be the panel's own
  Index b_stride;
  float* panel;
  Balances<kPanel>* columns;
  float* c;
  Index c_stride;
  bool accumulate;
};

// Balances a chunk of b's rows into the panel, and adds to its columns' pairs. The last row stands in for
// those past it: a is zero there, so any values of the right size cancel.
CIRCUITSWEEP_AVX512 [[gnu::always_inline]] inline void fill_chunk(const Step& step, Index first) {
  for (Index column = 0; column < kPanel; column += kLanes) {
    const __m512 scale = _mm512_load_ps(&step.columns->scales[column]);
    const __m512 factor = scale > 0 ? 1 / scale : 0;
    __m512 signed_factor = sign_of(0) * factor;
    __m512 pairs = _mm512_load_ps(&step.columns->pairs[column]);
    const float* from = step.b + first * step.b_stride + column;
    const float* last = step.b + (step.depth - 1) * step.b_stride + column;
    float* to = step.panel + first * kPanel + column;
    for (const float* end = to + std::min(kChunk, step.depth - first) * kPanel; to < end;
         to += kTriple * kPanel) {
      const __m512 b0 = _mm512_loadu_ps(from) * signed_factor;
      const __m512 b1 = _mm512_loadu_ps(std::min(from + step.b_stride, last)) * factor;
      const __m512 b2 = _mm512_loadu_ps(std::min(from + 2 * step.b_stride, last)) * factor;
      _mm512_store_ps(to, b0);
      _mm512_store_ps(to + kPanel, b1);
      _mm512_store_ps(to + 2 * kPanel, b2);
      pairs = _mm512_fmadd_ps(b0, b1, pairs);
      signed_factor = -signed_factor;
      from += kTriple * step.b_stride;
    }
    _mm512_store_ps(&step.columns->pairs[column], pairs);
  }
}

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

// The first strip's steps fill the panels as they go, which hides the wait for b behind their arithmetic.
template <bool kFills, Index kHeight, class Later>
CIRCUITSWEEP_AVX512 void run_step(const Step& shared, Later& next_a, Prefetcher& next_b) {
  const Step step = shared;  // copies, which can stay in registers
  Later strip = next_a;
  Prefetcher block = next_b;
  Vectors<kHeight * kVectors> sums;
#pragma GCC unroll 24
  for (Index i = 0; i < kHeight * kVectors; ++i) {
    sums[i] = _mm512_setzero_ps();
    __builtin_prefetch(step.c + i / kVectors * step.c_stride + i % kVectors * kLanes, 1);
  }
  const float* unfilled = step.b + kChunk * step.b_stride;
  const float* b = step.panel;
  for (Index word = 0; word < step.depth; word += kChunk) {
    if (kFills) fill_chunk(step, word);
    const float* a = step.strip + kHeader + word * kRows;
    const float* soon = a + kRows * kChunk;
    for (const float* end = a + std::min(kChunk, step.depth - word); a < end;
         a += kTriple, b += kTriple * kPanel) {
      // The next chunk goes to the first-level cache; the next strip, and the next block of b, to the second.
      for (Index line = 0; line < kTriple * kRows; line += kLanes) __builtin_prefetch(soon + line);
      soon += kTriple * kRows;
      strip.template step<2>();
      block.step<2>();
#pragma GCC unroll 3
      for (Index row = 0; kFills && row < kTriple; ++row, unfilled += step.b_stride) {
        __builtin_prefetch(unfilled);
        __builtin_prefetch(unfilled + kLanes);
      }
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
  next_a = strip;
  next_b = block;
}

// [fills][rows - 1]
template <class Later, Index... kIndex>
constexpr auto all_steps(std::integer_sequence<Index, kIndex...> /*all*/) {
  return std::array{run_step<(kIndex >= kRows), kIndex % kRows + 1, Later>...};
}

template <class Strips>
void multiply_block(Block block, Block next, float* packed) {
  using Later = Strips::Later;
  static constexpr auto kSteps = all_steps<Later>(std::make_integer_sequence<Index, 2 * kRows>());
  const ProductShape& shape = block.tile->shape;
  const Index pitch = round_up(block.depth, kTriple) * kPanel;
  const Region b = block.b();
  if (shape.transposed) pack_transposed(b, kPanel, pitch, packed);
  std::array<Balances<kPanel>, kPanels> columns{};
  for (Index index = 0; index < shape.n / kPanel; ++index)
    std::copy_n(block.tile->product.b_rms + index * kPanel, kPanel, columns[index].scales.begin());

  Prefetcher next_b{next.b()};
  const Strips strips{block, next, packed + kPairedColumns * kPairedDepth};
  for (Index row = 0; row < shape.m; row += kRows) {
    Later next_a;
    const float* strip = strips.take(row, next_a);
    for (Index index = 0; index < shape.n / kPanel; ++index) {
      const Step step{.strip = strip,
                      .depth = block.depth,
                      .b = shape.transposed ? packed + index * pitch
                                            : reinterpret_cast<const float*>(b.first) + index * kPanel,
                      .b_stride = shape.transposed ? kPanel : shape.b_stride,
                      .panel = packed + index * pitch,
                      .columns = &columns[index],
                      .c = block.tile->product.c + row * shape.c_stride + index * kPanel,
                      .c_stride = shape.c_stride,
                      .accumulate = shape.accumulate || block.first > 0};
      kSteps[(row == 0 ? kRows : 0) + std::min(kRows, shape.m - row) - 1](step, next_a, next_b);
    }
  }
}

}  // namespace

// Zen 4 alone. Intel's adders share their ports with its multipliers. Zen 5's multipliers are twice as wide,
// but it loads no more values a cycle, and add_triple needs a load for every term.
bool can_pair() { return can_stream({}) && __builtin_cpu_is("amdfam19h"); }

bool pays_to_pair(const ProductShape& shape) {
  return !shape.bfloat16 && shape.m >= kLeastPaired.m && shape.n >= kLeastPaired.n &&
         shape.k >= kLeastPaired.k && shape.n % kPanel == 0 && can_pair();
}

std::int64_t balanced_strip_floats(const ProductShape& shape) {
  return ceil_div(shape.k, block_depth(shape)) * block_floats(shape);
}

void balance_strip(const Tile& whole, std::int64_t row, float* out) {
  for_each_block(whole, nullptr, block_depth, [&](Block block, Block /*following*/) {
    balance_rows(block.a(row, kRows), std::exchange(out, out + block_floats(whole.shape)));
  });
}

void paired_product(const Tile& tile, const Tile* next, float* scratch) {
  for_each_block(tile, next, block_depth, [&](Block block, Block following) {
    multiply_block<FreshStrips>(block, following, scratch);
  });
}

void paired_product_of_strips(const Tile& tile, const Tile* next, float* scratch) {
  for_each_block(tile, next, block_depth, [&](Block block, Block following) {
    multiply_block<ReadyStrips>(block, following, scratch);
  });
}

}  // namespace circuitsweep::kernels
