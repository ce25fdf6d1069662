#include "engine/reference.h"

#include <algorithm>
#include <utility>

#include "engine/sublayer.h"

namespace circuitsweep::engine {

Activations::Activations(Arena& arena, const Architecture& model, std::int64_t rows)
    : stream(arena.paged({Depth::count(model), rows, model.d_model})),
      qkv(arena.paged({model.layers, rows, qkv_width(model)})),
      z(arena.paged({model.layers, rows, z_width(model)})),
      head_sums(model.post_norms ? arena.paged({model.layers, rows, model.d_model}) : Tensor()) {}

Activations Activations::allocate(const Context& context, std::int64_t rows, at::Device device) {
  const auto memory = context.recycler.take(measure<Activations>(at::kFloat, context.model(), rows), device);
  Arena arena(at::kFloat, *memory);
  Activations activations(arena, context.model(), rows);
  activations.bytes = memory;
  return activations;
}

RunScratch::RunScratch(Arena& arena, const Architecture& model, std::int64_t rows)
    : operands(arena, model, rows),
      product(arena.matrix(rows, model.d_model)),
      hidden(arena.matrix(rows, hidden_width(model))) {}

SublayerBuffers RunScratch::buffers(const Activations& kept, const Sublayer& sublayer) const {
  SublayerBuffers buffers{.input = kept.stream_at(sublayer.input),
                          .normalised = operands.normalised,
                          .product = product,
                          .before = kept.stream_at(sublayer.before),
                          .after = kept.stream_at(sublayer.after)};
  switch (sublayer.kind) {
    case Sublayer::Kind::Attention:
      buffers.projected = buffers.qkv = kept.qkv[sublayer.layer];
      buffers.z = kept.z[sublayer.layer];
      buffers.inner = operands.z;
      if (kept.head_sums.defined()) buffers.product = kept.head_sums[sublayer.layer];
      break;
    case Sublayer::Kind::Mlp:
      buffers.projected = hidden;
      buffers.inner = operands.activated;
      break;
  }
  return buffers;
}

std::int64_t block_row_limit(const Architecture& model, const Tuning& tuning) {
  constexpr std::int64_t kSampleRows = 64;
  const std::int64_t row_bytes = measure<Activations>(at::kFloat, model, kSampleRows) / kSampleRows;
  return std::clamp<std::int64_t>(tuning.block_bytes / row_bytes, 1, tuning.block_rows);
}

Reference run_reference(Context& context, std::span<const Pair> block, std::span<const Metric> metrics) {
  check_pairs(context.model(), block, metrics);
  TargetRows layout(block, metrics);
  const Packing packing = pack_reference(layout.targets);
  auto runs = std::make_shared<ReferenceRuns>(
      std::move(layout), Activations::allocate(context, packing.rows(), context.device()),
      context.weights().bytes);
  const Activations& kept = runs->activations;
  const Tokens tokens = Tokens::of(context, packing);
  const auto scratch = context.workspace.lay_out<RunScratch>(context.model(), tokens.rows);

  const std::vector<Token> ids = packing.by_row([&](std::size_t prompt, int position) {
    const std::size_t targets = runs->targets.size();
    return runs->targets[prompt % targets].token(prompt < targets ? Side::Clean : Side::Corrupted, position);
  });
  start_stream(context, tokens, embed(context, ids), kept.stream_at(Depth::embedding()));
  const Pass pass{.tokens = tokens, .base_qkv = kept.qkv};
  for (const Sublayer& sublayer : sublayers(context.model()))
    run_sublayer(context, sublayer, pass, scratch.buffers(kept, sublayer), tokens.rows);
  return runs;
}

void gather_final(Context& context, const Activations& run, const RowsByPrompt& prompts, const Tensor& out) {
  std::vector<std::int32_t> ends;
  for (const std::vector<std::int32_t>& prompt : prompts) ends.push_back(prompt.back());
  context.copy(rows_of(run.stream_at(Depth::last(context.model())), context.table(ends).data()), out);
}

}  // namespace circuitsweep::engine
