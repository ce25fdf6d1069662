#include "engine/edge_products.h"

#include <algorithm>
#include <numeric>

namespace circuitsweep::engine {
namespace {

std::vector<Factors> in_step(std::int64_t count) {
  std::vector<Factors> factors;
  for (std::int64_t i = 0; i < count; ++i) factors.push_back({i, i, i});
  return factors;
}

// The rows [first, first + count) of a part.
class Tile {
 public:
  Tile(Context& context, const Part& part, const ExpansionBuffers& buffers, int first, int count)
      : context_(context),
        model_(context.model()),
        graph_(Graph::of(model_)),
        part_(part),
        buffers_(buffers),
        first_(first),
        count_(count),
        narrow_(top(buffers.narrow, count)),
        wide_(top(buffers.wide, count)) {}

  void expand_deltas() {
    subtract(part_.own.stream[0], part_.fixed.stream[0], buffers_.deltas[Graph::kInput]);
    for (int layer = 0; layer < model_.layers; ++layer) {
      expand_heads(layer);
      subtract(part_.own.stream[2 * layer + 2], part_.fixed.stream[2 * layer + 2], wide_[0]);
      subtract(part_.own.stream[2 * layer + 1], part_.fixed.stream[2 * layer + 1], wide_[1]);
      context_.run(kernels::Blend{model_.d_model, operand(buffers_.deltas[graph_.mlp(layer)]), rows(wide_[0]),
                                  rows(wide_[1]), 1, -1},
                   {count_});
    }
  }

  void multiply_layer(int layer, const DestinationGradients& gradients, int steps) {
    expand_head_gradients(layer, gradients, steps);
    convert(gradients.mlp[layer], buffers_.gradients[3 * model_.heads]);
    const bool last = layer + 1 == model_.layers;
    if (last) convert(gradients.logits, buffers_.gradients[-1]);

    const int first = graph_.head_input(layer, 0, Port::Q);
    const int destinations = 3 * model_.heads + (last ? 2 : 1);
    const int sources = graph_.reach(first + destinations - 1);
    const std::int64_t length = std::int64_t{count_} * model_.d_model;
    const std::int64_t splits = std::gcd(length, buffers_.products.size(0));
    const auto split = [&](const Tensor& stack, int matrices) {  // [splits, matrices, length / splits]
      return stack.as_strided({splits, matrices, length / splits}, {length / splits, stack.stride(0), 1});
    };
    context_.multiply(
        split(buffers_.deltas, sources), split(buffers_.gradients, destinations).transpose(1, 2),
        top(buffers_.products, sources).narrow(2, first, destinations), in_step(splits), /*accumulate=*/true);
  }

 private:
  void subtract(const Tensor& own, const Tensor& fixed, const Tensor& out) {
    context_.run(kernels::Blend{static_cast<int>(own.size(1)), operand(out), part_.own_rows(own, first_),
                                part_.fixed_rows(fixed, first_), 1, -1},
                 {count_});
  }

  void convert(const Tensor& by_row, const Tensor& out) {
    context_.run(kernels::Blend{static_cast<int>(by_row.size(1)), operand(out),
                                rows(by_row.narrow(0, first_, count_))},
                 {count_});
  }

  void expand_heads(int layer) {
    const LayerWeights& weights = context_.weights().layers[layer];
    subtract(part_.own.z[layer], part_.fixed.z[layer], narrow_);
    context_.multiply(by_head(narrow_, model_.d_head),
                      weights.output.unflatten(0, {model_.heads, model_.d_head}), wide_,
                      in_step(model_.heads));
    if (model_.post_norms) {
      context_.run(kernels::NormTangent{context_.norm(), part_.own_rows(part_.own.head_sums[layer], first_),
                                        floats(weights.post_attention_norm), rows(wide_), wide_.stride(0)},
                   {count_, model_.heads});
    }
    const Tensor out = buffers_.deltas[graph_.head(layer, 0)];
    context_.run(kernels::FinishExpansion{.width = model_.d_model,
                                          .linear = rows(wide_),
                                          .linear_job_stride = wide_.stride(0),
                                          .out = operand(out),
                                          .out_job_stride = buffers_.deltas.stride(0)},
                 {count_, model_.heads});
  }

  void expand_head_gradients(int layer, const DestinationGradients& gradients, int steps) {
    std::vector<Factors> factors = in_step(3 * model_.heads);
    for (Factors& one : factors) {
      one.b = context_.head_layout().column(static_cast<int>(one.a) / model_.heads,
                                            static_cast<int>(one.a) % model_.heads);
    }
    convert(gradients.linear[layer], narrow_);
    context_.multiply(by_head(narrow_, model_.d_head),
                      by_head(context_.weights().layers[layer].qkv, model_.d_head).transpose(1, 2), wide_,
                      factors);
    const auto of_tile = [&](const Tensor& by_step) {
      return rows(by_step.narrow(0, first_ * steps, count_ * steps));
    };
    context_.run(
        kernels::FinishExpansion{model_.d_model, rows(wide_), wide_.stride(0), operand(buffers_.gradients),
                                 buffers_.gradients.stride(0), steps, of_tile(gradients.radial[layer]),
                                 of_tile(gradients.radial_weights[layer])},
        {count_, 3 * model_.heads, model_.d_model});
  }

  Context& context_;
  const Architecture& model_;
  Graph graph_;
  const Part& part_;
  const ExpansionBuffers& buffers_;
  int first_;
  int count_;
  Tensor narrow_;
  Tensor wide_;
};

}  // namespace

ExpansionBuffers::ExpansionBuffers(Arena& arena, const Architecture& model, std::int64_t tile_rows,
                                   std::int64_t splits)
    : narrow(arena.matrix(tile_rows, 3 * z_width(model), arena.operand())),
      wide(arena.stack(3 * model.heads, tile_rows, model.d_model)),
      deltas(arena.stack(Graph::of(model).sources(), tile_rows, model.d_model, arena.operand())),
      gradients(arena.stack(3 * model.heads + 2, tile_rows, model.d_model, arena.operand())),
      products(arena.contiguous({splits, Graph::of(model).sources(), Graph::of(model).destinations()})) {}

void add_edge_products(Context& context, const Part& part, const DestinationGradients& gradients, int steps,
                       const ExpansionBuffers& buffers, const Tensor& total) {
  const int tile_rows = static_cast<int>(buffers.narrow.size(0));
  buffers.products.zero_();
  for (int first = 0; first < part.tokens.rows; first += tile_rows) {
    Tile tile(context, part, buffers, first, std::min(tile_rows, part.tokens.rows - first));
    tile.expand_deltas();
    for (int layer = 0; layer < context.model().layers; ++layer) tile.multiply_layer(layer, gradients, steps);
  }
  total.add_(buffers.products.sum(0));
}

}  // namespace circuitsweep::engine
