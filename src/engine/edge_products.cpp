#include "engine/edge_products.h"

#include <algorithm>

namespace circuitsweep::engine {
namespace {

std::vector<Factors> in_step(std::int64_t count) {
  std::vector<Factors> factors(count);
  for (std::int64_t i = 0; i < count; ++i) factors[i] = {i, i, i};
  return factors;
}

int first_source(const Graph& graph, int sublayer) {
  if (sublayer == 0) return Graph::kInput;
  return sublayer % 2 == 1 ? graph.head(sublayer / 2, 0) : graph.mlp(sublayer / 2 - 1);
}

// Equal tiles, whose differences take at most half of a pass's memory.
std::int64_t splits_in_tile(const Architecture& model, const Tuning& tuning, std::int64_t rows) {
  const std::int64_t split_bytes =
      tuning.score_rows * Graph::of(model).sources() * model.d_model * std::int64_t{sizeof(float)};
  const std::int64_t most =
      std::clamp<std::int64_t>(tuning.pass_bytes / 2 / split_bytes, 1, tuning.score_splits);
  return kernels::even_share(kernels::ceil_div(rows, tuning.score_rows), most);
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
        wide_(top(buffers.wide, count)),
        splits_(kernels::ceil_div(count, buffers.split_rows)) {
    // Zeros fill the last split, so that every product has one shape.
    for (const Tensor& stack : {buffers.deltas, buffers.gradients})
      stack.slice(1, count, splits_ * buffers.split_rows).zero_();
  }

  void expand_deltas(int sublayer) {
    const int layer = (sublayer - 1) / 2;
    if (sublayer == 0) {
      context_.run(part_.input_difference(buffers_.deltas[Graph::kInput], first_), {count_});
    } else if (sublayer % 2 == 1) {
      expand_heads(layer);
    } else {
      context_.run(part_.mlp_difference(layer, buffers_.deltas[graph_.mlp(layer)], first_), {count_});
    }
  }

  void multiply_layer(int layer, const DestinationGradients& gradients, int steps, int from_source,
                      int end_source) {
    const bool last = layer + 1 == model_.layers;
    const int first = graph_.head_input(layer, 0, Port::Q);
    const int destinations = 3 * model_.heads + (last ? 2 : 1);
    const int sources = std::min(end_source, graph_.reach(first + destinations - 1)) - from_source;
    if (sources <= 0) return;
    expand_head_gradients(layer, gradients, steps);
    convert(gradients.mlp[layer], buffers_.gradients[3 * model_.heads]);
    if (last) convert(gradients.logits, buffers_.gradients[-1]);

    const std::int64_t length = buffers_.split_rows * model_.d_model;
    const auto split = [&](const Tensor& stack, int matrices) {  // [splits, matrices, length]
      return stack.as_strided({splits_, matrices, length}, {length, stack.stride(0), 1});
    };
    context_.multiply(split(buffers_.deltas.slice(0, from_source), sources),
                      split(buffers_.gradients, destinations).transpose(1, 2),
                      buffers_.products.narrow(1, from_source, sources).narrow(2, first, destinations),
                      in_step(splits_), {.accumulate = true});
  }

 private:
  void convert(const Tensor& by_row, const Tensor& out) {
    context_.run(kernels::Blend{static_cast<int>(by_row.size(1)), operand(out),
                                rows(by_row.narrow(0, first_, count_))},
                 {count_});
  }

  // Products are float32, so they go straight into a stack of operands that is too.
  Tensor products_for(const Tensor& stack) const {
    return stack.scalar_type() == at::kFloat ? top(stack, count_) : wide_;
  }

  void expand_heads(int layer) {
    const LayerWeights& weights = context_.weights().layers[layer];
    const Tensor out = buffers_.deltas.slice(0, graph_.head(layer, 0));
    const Tensor wide = products_for(out);
    context_.run(part_.z_difference(layer, narrow_.narrow(1, 0, z_width(model_)), first_), {count_});
    context_.multiply(by_head(narrow_, model_.d_head),
                      weights.output.unflatten(0, {model_.heads, model_.d_head}), wide,
                      in_step(model_.heads));
    if (model_.post_norms) {
      context_.run(kernels::NormTangent{context_.norm(), part_.own_rows(part_.own.head_sums[layer], first_),
                                        floats(weights.post_attention_norm), rows(wide), wide.stride(0)},
                   {count_, model_.heads});
    }
    if (out.scalar_type() == at::kFloat) return;
    context_.run(
        kernels::FinishExpansion{model_.d_model, rows(wide), wide.stride(0), operand(out), out.stride(0)},
        {count_, model_.heads});
  }

  void expand_head_gradients(int layer, const DestinationGradients& gradients, int steps) {
    std::vector<Factors> factors = in_step(3 * model_.heads);
    for (Factors& one : factors) {
      one.b = context_.head_layout().column(static_cast<int>(one.a) / model_.heads,
                                            static_cast<int>(one.a) % model_.heads);
    }
    const Tensor wide = products_for(buffers_.gradients);
    convert(gradients.linear[layer], narrow_);
    context_.multiply(by_head(narrow_, model_.d_head),
                      by_head(context_.weights().layers[layer].qkv, model_.d_head).transpose(1, 2), wide,
                      factors);
    const auto of_tile = [&](const Tensor& by_step) {
      return rows(by_step.narrow(0, first_ * steps, count_ * steps));
    };
    context_.run(
        kernels::FinishExpansion{model_.d_model, rows(wide), wide.stride(0), operand(buffers_.gradients),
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
  std::int64_t splits_;
};

}  // namespace

ExpansionBuffers::ExpansionBuffers(Arena& arena, const Architecture& model, const Tuning& tuning,
                                   std::int64_t rows)
    : split_rows(tuning.score_rows),
      splits(splits_in_tile(model, tuning, rows)),
      narrow(arena.matrix(splits * split_rows, 3 * z_width(model), arena.operand())),
      wide(arena.stack(arena.operand() == at::kFloat ? 0 : 3 * model.heads, splits * split_rows,
                       model.d_model)),
      deltas(arena.stack(Graph::of(model).sources(), splits * split_rows, model.d_model, arena.operand())),
      gradients(arena.stack(3 * model.heads + 2, splits * split_rows, model.d_model, arena.operand())),
      products(arena.contiguous({splits, Graph::of(model).sources(), Graph::of(model).destinations()})) {}

void add_edge_products(Context& context, const Part& part, const DestinationGradients& gradients, int steps,
                       Range sublayers, const ExpansionBuffers& buffers, const Tensor& total) {
  const Graph graph = Graph::of(context.model());
  const auto first_sublayer = static_cast<int>(sublayers.first);
  const int end_sublayer = first_sublayer + static_cast<int>(sublayers.count);
  const int tile_rows = static_cast<int>(buffers.narrow.size(0));
  buffers.products.zero_();
  for (int first = 0; first < part.tokens.rows; first += tile_rows) {
    Tile tile(context, part, buffers, first, std::min(tile_rows, part.tokens.rows - first));
    for (int sublayer = first_sublayer; sublayer < end_sublayer; ++sublayer) tile.expand_deltas(sublayer);
    for (int layer = 0; layer < graph.layers; ++layer) {
      tile.multiply_layer(layer, gradients, steps, first_source(graph, first_sublayer),
                          first_source(graph, end_sublayer));
    }
  }
  total.add_(buffers.products.sum(0));
}

}  // namespace circuitsweep::engine
