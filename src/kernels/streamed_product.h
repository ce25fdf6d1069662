#pragma once

// A matrix product for AVX-512 that fetches the next block of its operands while it multiplies this one.
//
// A pass uses each weight on a few hundred rows, once, so b always comes from memory, and the products of
// single heads are thin as well. oneDNN waits for that memory (docs/performance.md, "Where the time goes").

#include <cstdint>

#include "kernels/tile.h"

namespace circuitsweep::kernels {

inline constexpr std::int64_t kStreamedRows = 6;         // of a step, whose sums fill 24 of the 32 registers
inline constexpr std::int64_t kStreamedScratch = 65536;  // floats; a quarter of a second-level cache

// Whether this processor has the instructions, and no matrix unit that would be faster.
bool can_stream(const ProductShape& shape);
// The columns of equal tiles that fit in the scratch.
std::int64_t streamed_width(const ProductShape& shape);
// `next`, if given, is the tile that this thread will take next. `scratch` is aligned to 64 bytes.
// An element's bits depend on its row of a and its column of b alone.
void stream_product(const Tile& tile, const Tile* next, float* scratch);

}  // namespace circuitsweep::kernels
