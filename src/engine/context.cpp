#include "engine/context.h"

#include <bit>
#include <cmath>

namespace circuitsweep::engine {
namespace {

std::vector<float> rotation_table(const std::vector<double>& frequencies, std::size_t positions) {
  std::vector<float> table;
  for (std::size_t position = 0; position < positions; ++position) {
    const auto turns = static_cast<double>(position);
    for (const double frequency : frequencies)
      table.push_back(static_cast<float>(std::cos(turns * frequency)));
    for (const double frequency : frequencies)
      table.push_back(static_cast<float>(std::sin(turns * frequency)));
  }
  return table;
}

}  // namespace

Context::Context(Weights packed, std::unique_ptr<kernels::Backend> backend, const Tuning& sizes)
    : tuning(sizes),
      workspace(packed.packed().bytes.device(), packed.packed().embedding.scalar_type()),
      readout_space(workspace),
      weights_(std::move(packed)),
      backend_(std::move(backend)) {}

void Context::run(const kernels::Kernel& kernel, kernels::Grid grid) {
  if (grid.width == 0) grid.width = model().d_model;
  if (grid.rows > 0 && grid.jobs > 0) backend_->run(kernel, grid);
}

void Context::copy(const kernels::Rows& rows, const Tensor& out) {
  run(kernels::Blend{.width = static_cast<int>(out.size(1)), .out = operand(out), .a = rows},
      {.rows = out.size(0)});
}

void Context::add(const kernels::Rows& a, const kernels::Rows& b, const Tensor& out, float b_weight) {
  run(
      kernels::Blend{
          .width = static_cast<int>(out.size(1)), .out = operand(out), .a = a, .b = b, .b_weight = b_weight},
      {.rows = out.size(0)});
}

Tensor Context::look_up(const Tensor& matrix, const std::vector<Token>& rows, float scale) {
  Tensor out = blank({std::ssize(rows), matrix.size(1)});
  run(kernels::LookUp{.width = static_cast<int>(out.size(1)),
                      .matrix = operand(matrix),
                      .chosen = table(rows).data(),
                      .scale = scale,
                      .out = rows_of(out)},
      {.rows = out.size(0)});
  return out;
}

void Context::multiply_by_rows(const Tensor& a, const Tensor& b, const Tensor& c,
                               const FactorsByRows& products) {
  for (const auto& [rows, factors] : products) multiply(take_rows(a, rows), b, take_rows(c, rows), factors);
}

void Context::multiply(const Tensor& a, const Tensor& b, const Tensor& c, const std::vector<Factors>& chosen,
                       ProductOptions options) {
  if (chosen.empty()) return;
  TORCH_INTERNAL_ASSERT(a.size(-2) == c.size(-2) && a.size(-1) == b.size(-2) && b.size(-1) == c.size(-1) &&
                        a.scalar_type() == b.scalar_type());
  const bool transposed = b.stride(-1) != 1;
  const kernels::ProductShape shape{.m = c.size(-2),
                                    .n = c.size(-1),
                                    .k = a.size(-1),
                                    .a_stride = a.stride(-2),
                                    .b_stride = b.stride(transposed ? -1 : -2),
                                    .c_stride = c.stride(-2),
                                    .transposed = transposed,
                                    .bfloat16 = a.scalar_type() == at::kBFloat16,
                                    .accumulate = options.accumulate,
                                    .may_round = options.may_round};
  const auto locator = [](const Tensor& stack) {
    return [first = static_cast<char*>(stack.data_ptr()), step = stack.stride(0) * stack.element_size()](
               std::int64_t index) -> void* { return first + index * step; };
  };
  const auto in_a = locator(a);
  const auto in_b = locator(b);
  const auto in_c = locator(c);
  std::vector<kernels::Product> products;
  products.reserve(chosen.size());
  for (const Factors& factors : chosen)
    products.push_back(
        {.a = in_a(factors.a), .b = in_b(factors.b), .c = static_cast<float*>(in_c(factors.c))});
  backend_->multiply(shape, products);
  product_flops += 2 * static_cast<double>(shape.m * shape.n * shape.k * std::ssize(products));
}

kernels::NormShape Context::norm() const {
  return {.width = model().d_model,
          .eps = static_cast<float>(model().norm_eps),
          .centred = model().norm == Norm::Layer};
}

const Tensor& Context::rotations(int layer, int positions) {
  const std::vector<double>& frequencies = model().attention[layer].rotary_frequencies;
  Tensor& known = rotations_[frequencies];
  if (!frequencies.empty() && (!known.defined() || known.size(0) < positions)) {
    const std::vector<float> values =
        rotation_table(frequencies, std::bit_ceil(static_cast<std::size_t>(positions)));
    known = table(values).tensor().view({-1, 2 * std::ssize(frequencies)});
  }
  return known;
}

}  // namespace circuitsweep::engine
