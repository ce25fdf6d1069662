#pragma once

// What the AVX-512 products share. Depths are counted in words of four bytes: one float32, or the two
// bfloat16 that an instruction takes together. A block of b is copied into panels, [panel][word][the panel's
// columns].

#include <immintrin.h>

#include <algorithm>
#include <cstdint>

#include "kernels/tile.h"

#define CIRCUITSWEEP_AVX512_SETS "avx512f,avx512bw,avx512vl"
#define CIRCUITSWEEP_AVX512 [[gnu::target(CIRCUITSWEEP_AVX512_SETS)]]
// Goes after a lambda's parameters. The other form is allowed on one only from C++23 on.
#define CIRCUITSWEEP_AVX512_LAMBDA __attribute__((target(CIRCUITSWEEP_AVX512_SETS)))

namespace circuitsweep::kernels::panels {

using Index = std::int64_t;

inline constexpr Index kLanes = 16;

template <Index kCount>
using Vectors = __m512[kCount];  // NOLINT(modernize-avoid-c-arrays): std::array drops the vector attribute

inline __mmask16 first_lanes(Index count) { return count >= kLanes ? 0xffff : (1U << count) - 1; }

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

inline Index words(const ProductShape& shape) { return shape.k * shape.operand_bytes() / 4; }

// The words [first, first + depth) of a tile's sums. Without a tile, its regions are empty.
struct Block {
  const Tile* tile = nullptr;
  Index first = 0;
  Index depth = 0;

  Region a(Index row, Index most_rows) const {
    if (tile == nullptr) return {};
    const Index stride = tile->shape.a_stride * tile->shape.operand_bytes();
    return {static_cast<const char*>(tile->product.a) + row * stride + 4 * first, stride,
            std::min(most_rows, tile->shape.m - row), 4 * depth};
  }
  // The rows to be read after those, which may be `next`'s first.
  Region a_after(Index row, Index most_rows, const Block& next) const {
    return row + most_rows < tile->shape.m ? a(row + most_rows, most_rows) : next.a(0, most_rows);
  }
  Region b() const;
};

// Calls work(block, the block after it), for blocks of depth_of(shape) words.
template <class Work>
void for_each_block(const Tile& tile, const Tile* next, Index (*depth_of)(const ProductShape&), Work work) {
  const auto from = [=](const Tile* in, Index first) {
    return Block{in, first, in == nullptr ? 0 : std::min(depth_of(in->shape), words(in->shape) - first)};
  };
  for (Block block = from(&tile, 0); block.first < words(tile.shape);) {
    const Block following = from(&tile, block.first + block.depth);
    work(block, following.depth > 0 ? following : from(next, 0));
    block = following;
  }
}

// Into panels of `columns`, which start `pitch` floats apart.
CIRCUITSWEEP_AVX512 void pack_transposed(Region b, Index columns, Index pitch, float* packed);

}  // namespace circuitsweep::kernels::panels
