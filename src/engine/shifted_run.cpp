#include "engine/shifted_run.h"

#include <algorithm>
#include <ranges>

#include "engine/attention.h"
#include "engine/sublayer.h"

namespace circuitsweep::engine {
namespace {

// [rows, d_model]: each row's learned position less its origin's. It is undefined if positions are not
// learned.
Tensor position_changes(Context& context, const ReferenceRuns& reference, const AssembledRows& rows,
                        const Tokens& tokens) {
  const Tensor& learned = context.weights().positions;
  if (!learned.defined()) return {};
  const std::vector<std::int32_t> by_reference_row = reference.rows.positions();
  const auto position_of = [&](std::int32_t origin) { return by_reference_row[origin]; };
  const RowTable of_origins =
      context.table(std::vector(std::from_range, rows.origins | std::views::transform(position_of)));
  Tensor changes = context.blank({tokens.rows, context.model().d_model});
  context.add(rows_of(learned, tokens.positions.data()), rows_of(learned, of_origins.data()), changes,
              /*b_weight=*/-1);
  return changes;
}

}  // namespace

Activations run_shifted(Context& context, const ReferenceRuns& reference, const AssembledRows& rows) {
  const Architecture& model = context.model();
  const Activations& real = reference.activations;
  const Tokens tokens = rows.tokens(context);
  const RowTable origins = context.table(rows.origins);
  Activations run = Activations::allocate(context, tokens.rows, context.device());
  const auto scratch = context.workspace.lay_out<RunScratch>(model, tokens.rows);

  const Tensor changes = position_changes(context, reference, rows, tokens);
  for (Depth depth; depth <= Depth::last(model); depth = depth.next())
    context.add(rows_of(real.stream_at(depth), origins.data()), rows_of(changes), run.stream_at(depth));
  for (int layer = 0; layer < model.layers; ++layer) {
    const Sublayer attention = Sublayer::attention(layer);
    const SublayerBuffers buffers = scratch.buffers(run, attention);
    project_input(context, attention, buffers, tokens.rows);
    prepare_heads(context, attention, {.tokens = tokens}, buffers);
    context.copy(rows_of(real.z[layer], origins.data()), run.z[layer]);
    if (model.post_norms) context.copy(rows_of(real.head_sums[layer], origins.data()), run.head_sums[layer]);
  }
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
