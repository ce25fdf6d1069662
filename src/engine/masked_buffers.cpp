#include "engine/masked_buffers.h"

#include <algorithm>

#include "engine/attention.h"

namespace circuitsweep::engine {
namespace {

// A matrix product is compiled for its shape and strides. A training's masks differ at every step, so the
// extents are rounded up to keep the distinct products few.
MaskExtent rounded_extent(std::int64_t slots, std::int64_t inputs) {
  return {.slots = kernels::round_up(slots, 32), .inputs = kernels::round_up(inputs, 64)};
}

}  // namespace

MaskExtent MaskExtent::of(const MaskLayout& layout) { return rounded_extent(layout.slots, layout.inputs()); }

MaskExtent MaskExtent::largest(const Architecture& model) {
  const Graph graph = Graph::of(model);
  return rounded_extent(graph.sources() + (model.post_norms ? model.layers : 0), graph.destinations());
}

MaskedBuffers::MaskedBuffers(Arena& arena, const Architecture& model, MaskExtent extent, std::int64_t rows)
    : deltas(arena.stack(rows, extent.slots, model.d_model)),
      d_deltas(arena.stack(rows, extent.slots, model.d_model)),
      inputs(arena.stack(rows, extent.inputs, model.d_model)),
      d_mask(arena.stack(rows, extent.slots, extent.inputs)),
      projected(arena.stack(extent.inputs, rows, model.d_head)),
      prepared(arena.stack(extent.inputs, rows, model.d_head)),
      hidden(arena.stack(model.layers, rows, hidden_width(model))),
      mlp_products(arena.stack(model.post_norms ? model.layers : 1, rows, model.d_model)),
      normalised(arena.stack(3 * model.heads, rows, model.d_model, arena.operand())),
      d_normalised(arena.stack(3 * model.heads, rows, model.d_model)),
      narrow(arena.stack(3 * model.heads, rows, model.d_head, arena.operand())),
      d_z(arena.stack(model.heads, rows, model.d_head)),
      d_prepared(arena.stack(3 * model.heads, rows, model.d_head)),
      statistics(arena.matrix(rows, model.heads * kernels::AttendBackward::kStatistics)),
      activated(arena.matrix(rows, model.d_mlp, arena.operand())),
      d_activated(arena.matrix(rows, model.d_mlp)),
      d_hidden(arena.matrix(rows, hidden_width(model), arena.operand())) {
  if (!model.post_norms) return;
  head_outputs = arena.stack(rows, extent.slots, model.d_model);
  head_products = arena.stack(model.layers, rows, (model.heads + 1) * (model.heads + 1));
  by_input = arena.stack(rows, extent.inputs, extent.slots);
  by_slot = arena.stack(rows, extent.slots, extent.inputs);
}

std::int64_t masked_rows(const Architecture& model, const Tuning& tuning, MaskExtent extent) {
  constexpr std::int64_t kSampleRows = 16;
  const std::int64_t bytes = measure<MaskedBuffers>(at::kFloat, model, extent, kSampleRows);
  return tuning.rows_in_pass(bytes, kSampleRows);
}

}  // namespace circuitsweep::engine
