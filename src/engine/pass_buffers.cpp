#include "engine/patched_pass.h"

#include <algorithm>

#include "engine/wiring.h"

namespace circuitsweep::engine {

PassBuffers::Attention::Attention(Arena& arena, const Architecture& model, const PassExtent& extent,
                                  std::int64_t rows)
    : inputs(arena.stack(extent.inputs, rows, model.d_model, arena.operand())),
      projections(arena.stack(extent.projections, rows, model.d_head)),
      z_deltas(arena.stack(extent.heads, rows, model.d_head, arena.operand())) {}

PassBuffers::Mlp::Mlp(Arena& arena, const Architecture& model, std::int64_t rows)
    : inputs(arena.matrix(rows, model.d_model, arena.operand())),
      hidden(arena.matrix(rows, hidden_width(model))),
      activated(arena.matrix(rows, model.d_mlp, arena.operand())),
      product(arena.matrix(rows, model.d_model)) {}

PassBuffers::PassBuffers(Arena& arena, const Architecture& model, const PassExtent& extent, std::int64_t rows)
    : deltas(arena.stack(shared_slots(model) + extent.slots, rows, model.d_model)),
      scales(arena.matrix(rows, std::max<std::int64_t>(extent.scales, 1))),
      attention(arena.overlay<Attention>(model, extent, rows)),
      mlp(arena.overlay<Mlp>(model, extent.circuits * rows)),
      final(arena.stack(extent.circuits, rows, model.d_model)) {}

PassExtent PassExtent::largest(const Architecture& model) {
  const std::int64_t heads = model.heads;
  return {.circuits = 1,
          .slots = Graph::of(model).sources() + (model.post_norms ? 0 : 3 * heads + kDenseSlotUnit - 1),
          .inputs = 3 * heads,
          .projections = 3 * heads,
          .heads = heads};
}

PassExtent PassExtent::with(const Schedule& schedule) const {
  PassExtent sum = *this;
  ++sum.circuits;
  sum.slots += schedule.slots;
  sum.scales += schedule.scales;
  for (const LayerSchedule& layer : schedule.layers) {
    sum.inputs = std::max(sum.inputs, inputs + std::ssize(layer.attention.sums));
    sum.projections = std::max(sum.projections, projections + std::ssize(layer.projections));
    sum.heads = std::max(sum.heads, heads + std::ssize(layer.heads));
  }
  return sum;
}

}  // namespace circuitsweep::engine
