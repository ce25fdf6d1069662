#include <ATen/Version.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include "kernels/one_thread.h"
#include "kernels/tile_product.h"

namespace circuitsweep::kernels {
namespace {

TileProduct prepare_aten(const ProductShape& shape) {
  return [shape](const Product& product) {
    const OneThread serial;
    const auto operand = [&](const void* data, at::IntArrayRef sizes, std::int64_t stride) {
      const at::ScalarType type = shape.bfloat16 ? at::kBFloat16 : at::kFloat;
      return at::from_blob(const_cast<void*>(data), sizes, {stride, 1}, type).to(at::kFloat);
    };
    const at::Tensor a = operand(product.a, {shape.m, shape.k}, shape.a_stride);
    const at::Tensor b = shape.transposed ? operand(product.b, {shape.n, shape.k}, shape.b_stride).t()
                                          : operand(product.b, {shape.k, shape.n}, shape.b_stride);
    at::from_blob(product.c, {shape.m, shape.n}, {shape.c_stride, 1}, at::kFloat)
        .addmm_(a, b, shape.accumulate ? 1 : 0);
  };
}

}  // namespace

ProductLibrary aten_library() {
  return {.identity = "ATen " + at::get_cpu_capability(), .prepare = prepare_aten};
}

}  // namespace circuitsweep::kernels
