#pragma once

// A float32 product by Winograd's identity (1968), for processors whose vector adders are separate from their
// multipliers:
//
//   a₀ b₀ + a₁ b₁ = (a₀ + b₁)(a₁ + b₀) − a₀ a₁ − b₀ b₁
//
// The last two terms are summed once for a whole row or column. Of every three terms the first two are paired
// so, which keeps both kinds of unit busy: three take the time of two.
//
// That is accurate only where a and b are about equally large. So each row and column is balanced first, by
// dividing it by its root mean square, and the error is relative to those (Product::b_rms).

#include <cstdint>

#include "kernels/tile.h"

namespace circuitsweep::kernels {

inline constexpr std::int64_t kPairedRows = 12;     // of a strip of a
inline constexpr std::int64_t kPairedColumns = 96;  // of a tile, at most
inline constexpr std::int64_t kPairedDepth = 768;   // of a block, at most
inline constexpr std::int64_t kPairedScratch = (kPairedColumns + kPairedRows + 1) * kPairedDepth;

// Few rows do not repay balancing b, few columns balancing a, or short sums their corrections.
inline constexpr ProductShape kLeastPaired{.m = 48, .n = 64, .k = 192};

// Whether this processor gains by it.
bool can_pair();
// Whether this product is allowed for the shape, and faster here than the streamed one.
bool pays_to_pair(const ProductShape& shape);

// As stream_product, for a shape that pays_to_pair and a product with its b_rms.
void paired_product(const Tile& tile, const Tile* next, float* scratch);

// Where many tiles read the same a, it is balanced once for all of them. That changes no bits.
std::int64_t balanced_strip_floats(const ProductShape& shape);
// Copies up to kPairedRows rows of a, from `row` on. `out` is aligned to 64 bytes.
void balance_strip(const Tile& whole, std::int64_t row, float* out);
// The tile's a is such strips, one after another.
void paired_product_of_strips(const Tile& tile, const Tile* next, float* scratch);

}  // namespace circuitsweep::kernels
