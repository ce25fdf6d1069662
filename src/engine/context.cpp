#include "engine/context.h"

#include <algorithm>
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

Tokens::Tokens(const Packing& packing, at::Device device)
    : rows(packing.rows()),
      last_rows(packing.last_rows),
      longest(packing.longest),
      prompts(packing.prompts, device),
      places(packing.places, device),
      positions(packing.by_row([](int, int position) { return position; }), device) {}

Tokens::Tokens(const std::vector<std::int32_t>& row_positions, at::Device device)
    : rows(static_cast<int>(row_positions.size())),
      longest(std::ranges::max(row_positions) + 1),
      positions(row_positions, device) {}

Context::Context(Weights packed, std::unique_ptr<kernels::Backend> backend, const Tuning& sizes)
    : tuning(sizes),
      workspace(packed.packed().bytes.device(), packed.packed().embedding.scalar_type()),
      readout_space(workspace),
      weights_(std::move(packed)),
      backend_(std::move(backend)) {}

void Context::run(const kernels::Kernel& kernel, const kernels::Grid& grid) {
  if (grid.rows > 0 && grid.jobs > 0) backend_->run(kernel, grid);
}

void Context::multiply(const Tensor& a, const Tensor& b, const Tensor& c) { multiply(a, b, c, {{0, 0, 0}}); }

void Context::multiply(const Tensor& a, const Tensor& b, const Tensor& c, const std::vector<Factors>& chosen,
                       ProductMode mode) {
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
                                    .accumulate = mode.accumulate};
  const auto locator = [](const Tensor& stack) {
    return [first = static_cast<char*>(stack.data_ptr()), step = stack.stride(0) * stack.element_size()](
               std::int64_t index) -> void* { return first + index * step; };
  };
  const auto in_a = locator(a);
  const auto in_b = locator(b);
  const auto in_c = locator(c);
  std::vector<kernels::Product> products;
  products.reserve(chosen.size());
  for (const Factors& one : chosen) {
    products.push_back({in_a(one.a), in_b(one.b), static_cast<float*>(in_c(one.c))});
  }
  backend_->multiply(shape, products);
  product_flops += 2 * static_cast<double>(shape.m * shape.n * shape.k * std::ssize(products));
}

kernels::NormShape Context::norm() const {
  return {model().d_model, static_cast<float>(model().norm_eps), model().norm == Norm::Layer};
}

kernels::HeadLayout Context::head_layout() const { return {model().heads, model().kv_heads, model().d_head}; }

kernels::HeadStage Context::head_stage(int layer, const Tokens& tokens, int copies) {
  const std::vector<double>& frequencies = model().attention[layer].rotary_frequencies;
  Tensor& rotation = rotations_[frequencies];
  if (!frequencies.empty() && (!rotation.defined() || rotation.size(0) < tokens.longest)) {
    const std::size_t positions = std::bit_ceil(static_cast<std::size_t>(tokens.longest));
    rotation = table(rotation_table(frequencies, positions)).tensor().view({-1, 2 * std::ssize(frequencies)});
  }
  const LayerWeights& own = weights().layers[layer];
  return {.layout = head_layout(),
          .bias = floats(own.qkv_bias),
          .qk_norm = floats(own.qk_norm),
          .eps = norm().eps,
          .pairs = static_cast<int>(frequencies.size()),
          .rotation = rows(rotation, tokens.positions.data()),
          .copies = copies};
}

kernels::AttentionShape Context::attention(int layer, const Tokens& tokens, int copies,
                                           const Tensor& fixed_qkv) const {
  const int window = model().attention[layer].window;
  return {.layout = head_layout(),
          .scale = static_cast<float>(model().attention[layer].scale),
          .cap = static_cast<float>(model().attention_cap),
          .window = window > 0 ? window : tokens.longest,
          .prompts = tokens.prompts.data(),
          .places = tokens.places.data(),
          .rows = tokens.rows * copies,
          .copies = copies,
          .fixed_qkv = rows(fixed_qkv)};
}

kernels::OutputStage Context::attention_output(int layer) const {
  const LayerWeights& own = weights().layers[layer];
  return {norm(), floats(own.output_bias), floats(own.post_attention_norm)};
}

kernels::OutputStage Context::mlp_output(int layer) const {
  const LayerWeights& own = weights().layers[layer];
  return {norm(), floats(own.mlp_out_bias), floats(own.post_mlp_norm)};
}

kernels::Activate Context::activation(int layer, const Tensor& hidden, const Tensor& out) const {
  return {.kind = model().activation,
          .gated = model().gated_mlp,
          .width = model().d_mlp,
          .hidden = rows(hidden),
          .bias = floats(weights().layers[layer].mlp_in_bias),
          .out = operand(out)};
}

}  // namespace circuitsweep::engine
