#include "engine/shifted_run.h"

#include <algorithm>
#include <ranges>

#include "engine/attention.h"
#include "engine/plain_buffers.h"
#include "engine/sublayer.h"

namespace circuitsweep::engine {
namespace {

// The rows of a shifted run whose position is not their origin's. Any other row is as the reference has it.
struct MovedRows {
  MovedRows(const ReferenceRows& reference, const AssembledRows& rows) {
    const std::vector<std::int32_t> position_of = reference.positions();
    for (const auto [origin, position] : std::views::zip(rows.origins, rows.positions)) {
      if (position != position_of[origin])
        indices.push_back(static_cast<std::int32_t>(origin_positions.size()));
      origin_positions.push_back(position_of[origin]);
    }
  }

  std::vector<std::int32_t> indices;
  std::vector<std::int32_t> origin_positions;  // of every row
};

// [rows, d_model]: each row's learned position less its origin's. It is undefined if positions are not
// learned.
Tensor position_changes(Context& context, const AssembledRows& rows, const MovedRows& moved) {
  const Tensor& learned = context.weights().positions;
  if (!learned.defined()) return {};
  Tensor changes = context.blank({std::ssize(rows.positions), context.model().d_model});
  context.add(rows_of(learned, context.table(rows.positions).data()),
              rows_of(learned, context.table(moved.origin_positions).data()), changes,
              /*b_weight=*/-1);
  return changes;
}

// Computes q, k and v anew for the moved rows.
void project_moved(Context& context, const Activations& run, const AssembledRows& rows,
                   const MovedRows& moved) {
  const auto position_of = [&](std::int32_t row) { return rows.positions[row]; };
  const Tokens tokens =
      Tokens::at_positions(context, {std::from_range, moved.indices | std::views::transform(position_of)});
  const RowTable indices = context.table(moved.indices);
  const auto plain = context.workspace.lay_out<PlainBuffers>(context.model(), tokens.rows);
  for (int layer = 0; layer < context.model().layers; ++layer) {
    const Sublayer attention = Sublayer::attention(layer);
    const SublayerBuffers buffers = plain.of(attention);
    context.copy(rows_of(run.stream_at(attention.input), indices.data()), buffers.input);
    project_input(context, attention, buffers, tokens.rows);
    prepare_heads(context, attention, {.tokens = tokens}, buffers, rows_of(run.qkv[layer], indices.data()));
  }
}

}  // namespace

Activations run_shifted(Context& context, const ReferenceRuns& reference, const AssembledRows& rows) {
  const Architecture& model = context.model();
  const Activations& real = reference.activations;
  const RowTable origins = context.table(rows.origins);
  const MovedRows moved(reference.rows, rows);
  Activations run = Activations::allocate(context, std::ssize(rows.origins), context.device());

  const Tensor changes = position_changes(context, rows, moved);
  for (Depth depth; depth <= Depth::last(model); depth = depth.next())
    context.add(rows_of(real.stream_at(depth), origins.data()), rows_of(changes), run.stream_at(depth));
  for (const auto kept : {&Activations::qkv, &Activations::z, &Activations::head_sums}) {
    for (int layer = 0; layer < model.layers && (run.*kept).defined(); ++layer)
      context.copy(rows_of((real.*kept)[layer], origins.data()), (run.*kept)[layer]);
  }
  if (!moved.indices.empty()) project_moved(context, run, rows, moved);
  return run;
}

std::int64_t shifted_bytes(const Architecture& model, const TargetRows& block) {
  std::int64_t most = 0;
  for (const Fill fill : {Fill::Corrupted, Fill::Clean}) {
    const FixedRun fixed = FixedRun::of(block.pairs, fill);
    if (!fixed.shifted) continue;
    const AssembledRows rows(fixed.origins(block, {.count = block.targets.size()}));
    most = std::max(most, measure<Activations>(at::kFloat, model, std::ssize(rows.origins)));
  }
  return most;
}

}  // namespace circuitsweep::engine
