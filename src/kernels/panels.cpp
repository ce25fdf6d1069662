#include "kernels/panels.h"

#include <algorithm>

namespace circuitsweep::kernels::panels {
namespace {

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

}  // namespace

Region Block::b() const {
  if (tile == nullptr) return {};
  const ProductShape& shape = tile->shape;
  const auto* start = static_cast<const char*>(tile->product.b);
  const Index bytes = shape.operand_bytes();
  if (shape.transposed) return {start + 4 * first, shape.b_stride * bytes, shape.n, 4 * depth};
  return {start + 4 * first * shape.b_stride, shape.b_stride * bytes, 4 * depth / bytes, shape.n * bytes};
}

CIRCUITSWEEP_AVX512 void pack_transposed(Region b, Index columns, Index pitch, float* packed) {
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
      float* to = packed + column / columns * pitch + word * columns + column % columns;
#pragma GCC unroll 16
      for (Index i = 0; i < kLanes; ++i) {
        if (word + i < depth) _mm512_store_ps(to + i * columns, square[i]);
      }
    }
  }
}

}  // namespace circuitsweep::kernels::panels
