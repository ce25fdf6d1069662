#pragma once

// From ATen tensors to the plain views that kernels take. Matrices have contiguous rows, at any stride.

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "circuitsweep/device.h"
#include "kernels/portable/rows.h"
#include "kernels/table.h"

namespace circuitsweep::engine {

using at::Tensor;
using kernels::on_host;
using kernels::RowSet;
using kernels::Table;
using kernels::zero;
using RowTable = Table<std::int32_t>;

inline at::ScalarType operand_type(Precision precision) {
  return precision == Precision::BFloat16 ? at::kBFloat16 : at::kFloat;
}

inline float* floats(const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr<float>() : nullptr; }

// The rows of a matrix, or of the first matrix of a stack; null for an undefined tensor. Given `index`, row i
// is the matrix's row index[i].
inline kernels::Rows rows_of(const Tensor& matrix, const std::int32_t* index = nullptr) {
  return {floats(matrix), matrix.defined() ? matrix.stride(-2) : 0, index};
}

// One vector as every row. Kernels only read it.
inline kernels::Rows every_row(const float* vector) {
  return {.data = const_cast<float*>(vector)};  // NOLINT(cppcoreguidelines-pro-type-const-cast)
}

inline kernels::Operand operand(const Tensor& matrix) {
  return {matrix.data_ptr(), matrix.stride(-2), matrix.scalar_type() == at::kBFloat16};
}

// Some rows of a matrix, or of each matrix of a stack.
inline Tensor top(const Tensor& matrix, std::int64_t count) { return matrix.narrow(-2, 0, count); }

inline Tensor left(const Tensor& matrix, std::int64_t columns) { return matrix.narrow(-1, 0, columns); }

inline Tensor take_rows(const Tensor& matrix, RowSet rows) {
  return matrix.narrow(-2, rows.first, rows.count);
}

// Every `period`-th row, from `first` on.
inline Tensor every(const Tensor& matrix, std::int64_t first, std::int64_t period) {
  return matrix.slice(-2, first, matrix.size(-2), period);
}

// [rows, heads · width] as [heads, rows, width]
inline Tensor by_head(const Tensor& matrix, std::int64_t width) {
  return matrix.unflatten(1, {matrix.size(1) / width, width}).transpose(0, 1);
}

}  // namespace circuitsweep::engine
