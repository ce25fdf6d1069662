// Depths are counted in words of four bytes: one float32, or the two bfloat16 that an instruction takes
// together. A block of b is copied into panels, [panel][word][kPanel], and each step multiplies kRows rows
// of a, where they lie, by one panel.

#include "kernels/streamed_product.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "kernels/cpu_kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace circuitsweep::kernels {
namespace {

using Index = std::int64_t;

constexpr Index kLanes = 16;
constexpr Index kVectors = 4;
constexpr Index kRows = kStreamedRows;
constexpr Index kPanel = kVectors * kLanes;

Index words(const ProductShape& shape) { return shape.k * shape.operand_bytes() / 4; }
Index block_depth(const ProductShape& shape) {
  return even_share(words(shape), kStreamedScratch / kPanel, kLanes);
}

}  // namespace

std::int64_t streamed_width(const ProductShape& shape) {
  return even_share(shape.n, kStreamedScratch / block_depth(shape) / kPanel * kPanel, kPanel);
}

#ifdef __x86_64__

#define CIRCUITSWEEP_AVX512 [[gnu::target("avx512f,avx512bw,avx512vl")]]

namespace {

template <Index kCount>
using Vectors = __m512[kCount];  // NOLINT(modernize-avoid-c-arrays): std::array drops the vector attribute

// Rows of bytes.
struct Region {
  const char* first = nullptr;
  Index stride = 0;
  Index rows = 0;
  Index bytes = 0;
};

// Walks a region a cache line at a time.
struct Prefetcher {
  Region rest;
  Index byte = 0;

  template <int kLocality>
  [[gnu::always_inline]] void step() {
    if (rest.rows <= 0) return;
    __builtin_prefetch(rest.first + byte, 0, kLocality);
    byte += 64;
    if (byte < rest.bytes) return;
    byte = 0;
    rest.first += rest.stride;
    --rest.rows;
  }
};

// The words [first, first + depth()) of a tile's sums.
struct Block {
  const Tile* tile;
  Index first;

  Index depth() const { return std::min(block_depth(tile->shape), words(tile->shape) - first); }

  // The first rows.
  Region a() const {
    if (tile == nullptr) return {};
    const Index stride = tile->shape.a_stride * tile->shape.operand_bytes();
    return {static_cast<const char*>(tile->product.a) + 4 * first, stride, std::min(kRows, tile->shape.m),
            4 * depth()};
  }

  Region b() const {
    if (tile == nullptr) return {};
    const ProductShape& shape = tile->shape;
    const auto* start = static_cast<const char*>(tile->product.b);
    const Index bytes = shape.operand_bytes();
    if (shape.transposed) return {start + 4 * first, shape.b_stride * bytes, shape.n, 4 * depth()};
    return {start + 4 * first * shape.b_stride, shape.b_stride * bytes, 4 * depth() / bytes, shape.n * bytes};
  }
};

__mmask16 first_lanes(Index count) { return count >= kLanes ? 0xffff : (1U << count) - 1; }

Index packed_at(Index depth, Index word, Index column) {
  return (column / kPanel * depth + word) * kPanel + column % kPanel;
}

// Four perfect shuffles.
CIRCUITSWEEP_AVX512 [[gnu::always_inline]] inline void transpose(Vectors<kLanes>& square) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Vectors<kLanes> mixed;
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i)
      mixed[i] = _mm512_permutex2var_ps(square[i / 2], i % 2 == 0 ? low : high, square[i / 2 + 8]);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = mixed[i];
  }
}

CIRCUITSWEEP_AVX512 void pack_transposed(Region b, float* packed) {
  const Index depth = b.bytes / 4;
  for (Index column = 0; column < b.rows; column += kLanes) {
    for (Index word = 0; word < depth; word += kLanes) {
      Vectors<kLanes> square;
#pragma GCC unroll 16
      for (Index i = 0; i < kLanes; ++i) {
        const char* from = b.first + std::min(column + i, b.rows - 1) * b.stride + 4 * word;
        square[i] = _mm512_maskz_loadu_ps(first_lanes(depth - word), from);
        __builtin_prefetch(from + 128);
      }
      transpose(square);
      float* to = packed + packed_at(depth, word, column);
#pragma GCC unroll 16
      for (Index i = 0; i < kLanes; ++i) {
        if (word + i < depth) _mm512_store_ps(to + i * kPanel, square[i]);
      }
    }
  }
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
  if (shape.transposed) pack_transposed(b, packed);
  Prefetcher next_b{next.b()};
  Region a = block.a();
  for (Index row = 0; row < shape.m; row += kRows) {
    const Region below{a.first + kRows * a.stride, a.stride, std::min(kRows, shape.m - row - kRows), a.bytes};
    Prefetcher next_a{below.rows > 0 ? below : next.a()};
    const Index packs = row == 0 && !shape.transposed ? 1 : 0;
    for (Index column = 0; column < shape.n; column += kPanel) {
      const Step step{.a = a,
                      .b = b.first + column * shape.operand_bytes(),
                      .b_stride = b.stride,
                      .panel = packed + packed_at(a.bytes / 4, 0, column),
                      .c = block.tile->product.c + row * shape.c_stride + column,
                      .c_stride = shape.c_stride,
                      .columns = std::min(kPanel, shape.n - column),
                      .accumulate = shape.accumulate || block.first > 0};
      kSteps[(packs * kRows + a.rows - 1) * kVectors + (step.columns - 1) / kLanes](step, next_a, next_b);
    }
    a = below;
  }
}

}  // namespace

bool can_stream(const ProductShape& shape) {
  if (widest_lanes() != kLanes) return false;
  return !shape.bfloat16 ||
         (shape.k % 2 == 0 && __builtin_cpu_supports("avx512bf16") && !__builtin_cpu_supports("amx-bf16"));
}

void stream_product(const Tile& tile, const Tile* next, float* scratch) {
  for (Block block{&tile, 0}; block.first < words(tile.shape); block.first += block.depth()) {
    const Index end = block.first + block.depth();
    const Block following = end < words(tile.shape) ? Block{&tile, end} : Block{next, 0};
    (tile.shape.bfloat16 ? multiply_block<true> : multiply_block<false>)(block, following, scratch);
  }
}

#else

bool can_stream(const ProductShape& /*shape*/) { return false; }
void stream_product(const Tile& /*tile*/, const Tile* /*next*/, float* /*scratch*/) {
  throw std::logic_error("the streamed product needs AVX-512");
}

#endif

}  // namespace circuitsweep::kernels
