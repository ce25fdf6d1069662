#include "engine/reference.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "circuitsweep/error.h"
#include "engine/sublayer.h"

namespace circuitsweep::engine {

void check_pairs(const Architecture& model, std::span<const Pair> block) {
  if (block.empty()) throw InputError("a block needs at least one pair");
  for (const Pair& pair : block) {
    if (pair.clean.empty() || pair.clean.size() != pair.corrupted.size() ||
        std::ssize(pair.clean) > model.context) {
      throw InputError(
          std::format("row {}: the prompts have {} and {} tokens, but need the same number, from 1 to {}",
                      pair.row + 1, pair.clean.size(), pair.corrupted.size(), model.context));
    }
    for (const auto field : {&Pair::clean, &Pair::corrupted, &Pair::correct, &Pair::incorrect}) {
      if (std::ranges::any_of(pair.*field, [&](Token token) { return token < 0 || token >= model.vocab; })) {
        throw InputError(
            std::format("row {}: a token id is outside the vocabulary of {}", pair.row + 1, model.vocab));
      }
    }
    for (const auto& [name, position] : pair.positions) {
      if (position >= 0 && position < std::ssize(pair.clean)) continue;
      throw InputError(std::format("row {}: the position {:?} is {}, outside the prompt's {} tokens",
                                   pair.row + 1, name, position, pair.clean.size()));
    }
  }
}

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

Reference run_reference(Context& context, std::span<const Pair> block) {
  check_pairs(context.model(), block);
  const Packing packing = pack_reference(block);
  auto runs = std::make_shared<ReferenceRuns>(
      ReferenceRuns{.pairs = {std::from_range, block},
                    .rows = ReferenceRows::of(packing),
                    .activations = Activations::allocate(context, packing.rows(), context.device()),
                    .weights = context.weights().bytes});
  const Activations& kept = runs->activations;
  const Tokens tokens = Tokens::of(context, packing);
  const auto scratch = context.workspace.lay_out<RunScratch>(context.model(), tokens.rows);

  const std::vector<Token> ids = packing.by_row([&](std::size_t prompt, int position) {
    return prompt < block.size() ? block[prompt].clean[position]
                                 : block[prompt - block.size()].corrupted[position];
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
