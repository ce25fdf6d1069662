// Each step multiplies kRows rows of a, where they lie, by one panel.

#include "kernels/streamed_product.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "kernels/cpu_kernels.h"
#include "kernels/panels.h"

namespace circuitsweep::kernels {
namespace {

using namespace panels;

constexpr Index kVectors = 4;
constexpr Index kRows = kStreamedRows;
constexpr Index kPanel = kVectors * kLanes;

Index block_depth(const ProductShape& shape) {
  return even_share(words(shape), kStreamedScratch / kPanel, kLanes);
}

// Up to kRows rows of c, in one panel.
struct Step {
  Region a;
  const char* b;  // for a step that packs its panel
  Index b_stride;
  float* panel;
  float* c;
  Index c_stride;
  Index columns;
  bool accumulate;
};

// A step with kHeight rows and kWidth vectors of columns.
template <bool kBFloat16, bool kPacks, Index kHeight, Index kWidth>
struct Multiply {
  using Sums = Vectors<kHeight * kWidth>;

  static __mmask16 lanes(const Step& step, Index vector) {
    return vector + 1 < kWidth ? 0xffff : first_lanes(step.columns - vector * kLanes);
  }

  CIRCUITSWEEP_AVX512 [[gnu::always_inline]] static __m512 b_words(const Step& step, Index word,
                                                                   Index vector) {
    float* packed = step.panel + word * kPanel + vector * kLanes;
    if (!kPacks) return _mm512_load_ps(packed);
    const __mmask16 used = lanes(step, vector);
    const char* from =
        step.b + (kBFloat16 ? 2 * word * step.b_stride + 32 * vector : word * step.b_stride + 64 * vector);
    __m512 words;
    if (kBFloat16) {
      __builtin_prefetch(from + (12 + vector % 2) * step.b_stride);
      const __m512i even = _mm512_maskz_cvtepu16_epi32(used, _mm256_maskz_loadu_epi16(used, from));
      const __m512i odd =
          _mm512_maskz_cvtepu16_epi32(used, _mm256_maskz_loadu_epi16(used, from + step.b_stride));
      words = _mm512_castsi512_ps(even | _mm512_maskz_slli_epi32(used, odd, 16));
    } else {
      __builtin_prefetch(from + 6 * step.b_stride);
      words = _mm512_maskz_loadu_ps(used, from);
    }
    _mm512_store_ps(packed, words);
    return words;
  }

  CIRCUITSWEEP_AVX512 [[gnu::always_inline]] static void add_word(const Step& step, Index word, Sums& sums) {
    Vectors<kWidth> b;
#pragma GCC unroll 4
    for (Index v = 0; v < kWidth; ++v) b[v] = b_words(step, word, v);
#pragma GCC unroll 6
    for (Index row = 0; row < kHeight; ++row) {
      float one = 0;
      std::memcpy(&one, step.a.first + row * step.a.stride + 4 * word, sizeof(one));
      const __m512 a = _mm512_set1_ps(one);
      // With intrinsics here, GCC spills some of the sums.
#pragma GCC unroll 4
      for (Index v = 0; v < kWidth; ++v) {
        if constexpr (kBFloat16) {  // NOLINT(bugprone-branch-clone): it does not read the instructions
          asm("vdpbf16ps %2, %1, %0" : "+v"(sums[row * kWidth + v]) : "v"(a), "v"(b[v]));
        } else {
          asm("vfmadd231ps %2, %1, %0" : "+v"(sums[row * kWidth + v]) : "v"(a), "v"(b[v]));
        }
      }
    }
  }

  CIRCUITSWEEP_AVX512 static void run(const Step& shared, Prefetcher& next_a, Prefetcher& next_b) {
    const Step step = shared;  // copies, which can stay in registers
    Prefetcher rows = next_a;
    Prefetcher block = next_b;
    Sums sums;
#pragma GCC unroll 24
    for (Index i = 0; i < kHeight * kWidth; ++i) {
      sums[i] = _mm512_setzero_ps();
      __builtin_prefetch(step.c + i / kWidth * step.c_stride + i % kWidth * kLanes, 1);
    }
    const Index depth = step.a.bytes / 4;
    Index word = 0;
    // At this pace the next rows of a arrive within one step, and the next block of b within 48 rows.
    for (; word + 2 <= depth; word += 2) {
      rows.step<3>();
      block.step<2>();
      add_word(step, word, sums);
      add_word(step, word + 1, sums);
    }
    for (; word < depth; ++word) add_word(step, word, sums);
#pragma GCC unroll 24
    for (Index i = 0; i < kHeight * kWidth; ++i) {
      const __mmask16 used = lanes(step, i % kWidth);
      float* to = step.c + i / kWidth * step.c_stride + i % kWidth * kLanes;
      _mm512_mask_storeu_ps(to, used, step.accumulate ? sums[i] + _mm512_maskz_loadu_ps(used, to) : sums[i]);
    }
    next_a = rows;
    next_b = block;
  }
};

// [packs][rows - 1][vectors - 1]
template <bool kBFloat16, Index... kIndex>
constexpr auto all_steps(std::integer_sequence<Index, kIndex...> /*all*/) {
  return std::array{Multiply<kBFloat16, (kIndex >= kRows * kVectors), kIndex / kVectors % kRows + 1,
                             kIndex % kVectors + 1>::run...};
}

template <bool kBFloat16>
void multiply_block(Block block, Block next, float* packed) {
  static constexpr auto kSteps =
      all_steps<kBFloat16>(std::make_integer_sequence<Index, 2 * kRows * kVectors>());
  const ProductShape& shape = block.tile->shape;
  const Region b = block.b();
  if (shape.transposed) pack_transposed(b, kPanel, block.depth * kPanel, packed);
  Prefetcher next_b{next.b()};
  for (Index row = 0; row < shape.m; row += kRows) {
    const Region a = block.a(row, kRows);
    Prefetcher next_a{block.a_after(row, kRows, next)};
    const Index packs = row == 0 && !shape.transposed ? 1 : 0;
    for (Index column = 0; column < shape.n; column += kPanel) {
      const Step step{.a = a,
                      .b = b.first + column * shape.operand_bytes(),
                      .b_stride = b.stride,
                      .panel = packed + column * block.depth,
                      .c = block.tile->product.c + row * shape.c_stride + column,
                      .c_stride = shape.c_stride,
                      .columns = std::min(kPanel, shape.n - column),
                      .accumulate = shape.accumulate || block.first > 0};
      kSteps[(packs * kRows + a.rows - 1) * kVectors + (step.columns - 1) / kLanes](step, next_a, next_b);
    }
  }
}

}  // namespace

bool can_stream(const ProductShape& shape) {
  if (widest_lanes() != kLanes) return false;
  return !shape.bfloat16 ||
         (shape.k % 2 == 0 && __builtin_cpu_supports("avx512bf16") && !__builtin_cpu_supports("amx-bf16"));
}

std::int64_t streamed_width(const ProductShape& shape) {
  return even_share(shape.n, kStreamedScratch / block_depth(shape) / kPanel * kPanel, kPanel);
}

void stream_product(const Tile& tile, const Tile* next, float* scratch) {
  for_each_block(tile, next, block_depth, [&](Block block, Block following) {
    (tile.shape.bfloat16 ? multiply_block<true> : multiply_block<false>)(block, following, scratch);
  });
}

}  // namespace circuitsweep::kernels
