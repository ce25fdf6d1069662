#include "engine/edge_products.h"

#include <algorithm>

namespace circuitsweep::engine {
namespace {

// Product i takes matrix i of each of the three stacks.
std::vector<Factors> matching_factors(std::int64_t count) {
  std::vector<Factors> factors(count);
  for (std::int64_t i = 0; i < count; ++i) factors[i] = {.a = i, .b = i, .c = i};
  return factors;
}

// Tiles are equal, and a tile's differences take at most half of a pass's memory.
std::int64_t splits_in_tile(const Architecture& model, const Tuning& tuning, std::int64_t rows) {
  const std::int64_t split_bytes =
      tuning.score_rows * Graph::of(model).sources() * model.d_model * std::int64_t{sizeof(float)};
  const std::int64_t most =
      std::clamp<std::int64_t>(tuning.pass_bytes / 2 / split_bytes, 1, tuning.score_splits);
  return kernels::even_length(kernels::ceil_div(rows, tuning.score_rows), most);
}

struct Destinations {
  int first;
  int count;
};

// The logits go with the last layer.
Destinations destinations_of(const Graph& graph, int layer) {
  return {.first = graph.head_input(layer, 0, Port::Q),
          .count = 3 * graph.heads + (layer + 1 == graph.layers ? 2 : 1)};
}

// The work on some rows of a batch.
class TokenTile {
 public:
  TokenTile(Context& context, const GradientWork& work, const ExpansionBuffers& buffers, RowSet rows)
      : context_(context),
        model_(context.model()),
        graph_(Graph::of(model_)),
        work_(work),
        buffers_(buffers),
        rows_(rows),
        narrow_(top(buffers.narrow, rows.count)),
        splits_(kernels::ceil_div(rows.count, buffers.split_rows)) {
    // Zeros fill the last split, so that every product has the same shape.
    for (const Tensor& stack : {buffers.deltas, buffers.gradients})
      zero(stack.slice(1, rows.count, splits_ * buffers.split_rows).flatten(1));
  }

  // Fills `deltas` for the sources whose outputs are added at `depth`.
  void expand_deltas(Depth depth) {
    const std::optional<Sublayer> writer = writer_of(model_, depth);
    if (writer && writer->kind == Sublayer::Kind::Attention) {
      expand_heads(*writer);
    } else {
      take_difference(writer, buffers_.deltas[depth.sources(graph_) - 1]);
    }
  }

  // Multiplies the sources [first_source, end_source) by a layer's destinations.
  void multiply_layer(int layer, int first_source, int end_source) {
    const auto [first, destinations] = destinations_of(graph_, layer);
    const int sources = std::min(end_source, graph_.reach(first + destinations - 1)) - first_source;
    if (sources <= 0) return;
    expand_head_gradients(Sublayer::attention(layer));
    copy_tile(work_.sums.mlp[layer], buffers_.gradients[3 * model_.heads]);
    if (layer + 1 == model_.layers) copy_tile(work_.sums.logits, buffers_.gradients[-1]);

    const std::int64_t length = buffers_.split_rows * model_.d_model;
    const auto split = [&](const Tensor& stack, int matrices) {  // [splits, matrices, length]
      return stack.as_strided({splits_, matrices, length}, {length, stack.stride(0), 1});
    };
    context_.multiply(split(buffers_.deltas.slice(0, first_source), sources),
                      split(buffers_.gradients, destinations).transpose(1, 2),
                      buffers_.products[layer].narrow(1, first_source, sources).narrow(2, 0, destinations),
                      matching_factors(splits_), {.accumulate = true});
  }

 private:
  void copy_tile(const Tensor& by_row, const Tensor& out) {
    context_.copy(rows_of(take_rows(by_row, rows_)), top(out, rows_.count));
  }

  void take_difference(const std::optional<Sublayer>& writer, const Tensor& out) {
    context_.run(work_.batch.difference(writer, out, rows_.first), {.rows = rows_.count});
  }

  // Where the products for `stack` go. They are float32, so a float32 stack can take them directly.
  Tensor products_for(const Tensor& stack) const {
    return top(stack.scalar_type() == at::kFloat ? stack : buffers_.wide, rows_.count);
  }

  void expand_heads(const Sublayer& attention) {
    const SublayerWeights& weights = context_.weights(attention);
    const Tensor out = buffers_.deltas.slice(0, graph_.head(attention.layer, 0));
    const Tensor wide = products_for(out);
    const kernels::Grid each_head{.rows = rows_.count, .jobs = model_.heads};
    take_difference(attention, narrow_.narrow(1, 0, z_width(model_)));
    context_.multiply(by_head(narrow_, model_.d_head),
                      weights.out.unflatten(0, {model_.heads, model_.d_head}), wide,
                      matching_factors(model_.heads));
    if (model_.post_norms) {
      const RunView& clean = work_.batch.changed;
      context_.run(kernels::NormTangent{.norm = work_.rules.of(context_.norm()),
                                        .in = clean.rows(clean.run.head_sums[attention.layer], rows_.first),
                                        .weight = floats(weights.post_norm),
                                        .changes = rows_of(wide),
                                        .job_stride = wide.stride(0)},
                   each_head);
    }
    if (out.scalar_type() == at::kFloat) return;
    context_.run(kernels::FinishExpansion{.width = model_.d_model,
                                          .linear = rows_of(wide),
                                          .linear_job_stride = wide.stride(0),
                                          .out = operand(out),
                                          .out_job_stride = out.stride(0)},
                 each_head);
  }

  // gradient = linear Wᵀ + Σ_steps radial_weight · radial, for each q, k and v (gradients.h)
  void expand_head_gradients(const Sublayer& attention) {
    std::vector<Factors> factors = matching_factors(3 * model_.heads);
    for (int index = 0; index < std::ssize(factors); ++index)
      factors[index].b = head_layout(model_).column(index / model_.heads, index % model_.heads);
    const Tensor wide = products_for(buffers_.gradients);
    copy_tile(work_.sums.linear[attention.layer], narrow_);
    context_.multiply(by_head(narrow_, model_.d_head),
                      by_head(context_.weights(attention).in, model_.d_head).transpose(1, 2), wide, factors);
    const int steps = work_.plan.steps;
    const RowSet step_rows{.first = rows_.first * steps, .count = rows_.count * steps};
    context_.run(
        kernels::FinishExpansion{
            .width = model_.d_model,
            .linear = rows_of(wide),
            .linear_job_stride = wide.stride(0),
            .out = operand(buffers_.gradients),
            .out_job_stride = buffers_.gradients.stride(0),
            .steps = steps,
            .radial = rows_of(take_rows(work_.sums.radial[attention.layer], step_rows)),
            .weights = rows_of(take_rows(work_.sums.radial_weights[attention.layer], step_rows))},
        {.rows = rows_.count, .jobs = 3 * model_.heads, .scratch = model_.d_model});
  }

  Context& context_;
  const Architecture& model_;
  Graph graph_;
  const GradientWork& work_;
  const ExpansionBuffers& buffers_;
  RowSet rows_;
  Tensor narrow_;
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
      products(arena.contiguous(
          {model.layers, splits, Graph::of(model).sources(), kernels::round_up(3 * model.heads + 2, 4)})) {}

void add_edge_products(Context& context, const GradientWork& work, Depth last,
                       const ExpansionBuffers& buffers, const Tensor& total) {
  const Graph graph = Graph::of(context.model());
  const std::optional<Sublayer> first_writer = writer_of(context.model(), work.path.depth);
  const int first_source = first_writer ? first_writer->before.sources(graph) : Graph::kInput;
  const int rows = work.batch.tokens.rows;
  const auto tile_rows = static_cast<int>(buffers.narrow.size(0));
  zero(buffers.products);
  for (int first = 0; first < rows; first += tile_rows) {
    TokenTile tile(context, work, buffers, {.first = first, .count = std::min(tile_rows, rows - first)});
    for (Depth depth = work.path.depth; depth <= last; depth = depth.next()) tile.expand_deltas(depth);
    for (int layer = 0; layer < graph.layers; ++layer)
      tile.multiply_layer(layer, first_source, last.sources(graph));
  }
  for (int layer = 0; layer < graph.layers; ++layer) {
    const auto [first, count] = destinations_of(graph, layer);
    context.run(kernels::SumSplits{.width = count,
                                   .splits = static_cast<int>(buffers.splits),
                                   .in = rows_of(buffers.products[layer]),
                                   .split_stride = buffers.products.stride(1),
                                   .total = total.data_ptr<double>() + first,
                                   .total_stride = total.stride(0)},
                {.rows = graph.reach(first + count - 1)});
  }
}

}  // namespace circuitsweep::engine
