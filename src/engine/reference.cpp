#include "engine/reference.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "circuitsweep/error.h"
#include "engine/sublayer.h"

namespace circuitsweep::engine {
namespace {

// The library's callers get an error for any pair that would make the kernels read out of bounds.
void check_pairs(const Architecture& model, std::span<const Pair> block) {
  if (block.empty()) throw InputError("a block needs at least one pair");
  for (const Pair& pair : block) {
    if (pair.clean.empty() || pair.clean.size() != pair.corrupted.size() ||
        std::ssize(pair.clean) > model.context) {
      throw InputError(
          std::format("row {}: the prompts have {} and {} tokens, but need the same number, from 1 to {}",
                      pair.row, pair.clean.size(), pair.corrupted.size(), model.context));
    }
    for (const auto field : {&Pair::clean, &Pair::corrupted, &Pair::correct, &Pair::incorrect}) {
      if (std::ranges::any_of(pair.*field, [&](Token token) { return token < 0 || token >= model.vocab; })) {
        throw InputError(
            std::format("row {}: a token id is outside the vocabulary of {}", pair.row, model.vocab));
      }
    }
  }
}

ReferenceRuns unfilled(const Context& context, std::span<const Pair> block, const Packing& packing,
                       const at::TensorOptions& options) {
  return {.pairs = {std::from_range, block},
          .rows = ReferenceRows::of(packing),
          .activations = Activations::allocate(context, packing.rows(), options)};
}

at::TensorOptions host_memory(const Context& context) {
  return at::TensorOptions().pinned_memory(context.device().is_cuda());
}

// Gives `from` itself if it is on the device of `options`, and otherwise a copy there. Only a copy to the
// host waits for the GPU.
Activations moved(const Context& context, const Activations& from, const at::TensorOptions& options) {
  if (from.stream.device() == options.device()) return from;
  const std::int64_t count = from.stream.size(1);
  Activations to = Activations::allocate(context, count, options);
  to.bytes->copy_(*from.bytes, /*non_blocking=*/options.device().is_cuda());
  return to;
}

HostActivations expose(const ReferenceRuns& runs, const Activations& host) {
  HostActivations exposed{.clean_rows = runs.rows.clean,
                          .corrupted_rows = runs.rows.corrupted,
                          .owner = std::make_shared<Activations>(host)};
  const auto add = [&](const char* name, const Tensor& array) {
    if (!array.defined()) return;
    exposed.arrays.push_back({.name = name,
                              .shape = {array.sizes().begin(), array.sizes().end()},
                              .values = {floats(array), static_cast<std::size_t>(array.numel())}});
  };
  add("stream", host.stream);
  add("qkv", host.qkv);
  add("z", host.z);
  add("head_sums", host.head_sums);
  return exposed;
}

}  // namespace

Activations::Activations(Arena& arena, const Architecture& model, std::int64_t rows)
    : stream(arena.paged({Depth::count(model), rows, model.d_model})),
      qkv(arena.paged({model.layers, rows, qkv_width(model)})),
      z(arena.paged({model.layers, rows, z_width(model)})),
      head_sums(model.post_norms ? arena.paged({model.layers, rows, model.d_model}) : Tensor()) {}

Activations Activations::allocate(const Context& context, std::int64_t rows,
                                  const at::TensorOptions& options) {
  const auto memory = context.recycler.take(measure<Activations>(at::kFloat, context.model(), rows), options);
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
  auto runs =
      std::make_shared<ReferenceRuns>(unfilled(context, block, packing, at::device(context.device())));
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

HostActivations to_host(const Context& context, const ReferenceRuns& reference) {
  return expose(reference, moved(context, reference.activations, host_memory(context)));
}

HostActivations blank_activations(const Context& context, std::span<const Pair> block) {
  check_pairs(context.model(), block);
  const ReferenceRuns runs = unfilled(context, block, pack_reference(block), host_memory(context));
  return expose(runs, runs.activations);
}

Reference adopt(const Context& context, std::span<const Pair> block, const HostActivations& filled) {
  const auto& host = *static_cast<const Activations*>(filled.owner.get());
  return std::make_shared<ReferenceRuns>(
      ReferenceRuns{.pairs = {std::from_range, block},
                    .rows = {.clean = filled.clean_rows, .corrupted = filled.corrupted_rows},
                    .activations = moved(context, host, at::device(context.device()))});
}

void gather_final(Context& context, const Activations& run, const RowsByPrompt& prompts, const Tensor& out) {
  std::vector<std::int32_t> ends;
  for (const std::vector<std::int32_t>& prompt : prompts) ends.push_back(prompt.back());
  context.copy(rows_of(run.stream_at(Depth::last(context.model())), context.table(ends).data()), out);
}

}  // namespace circuitsweep::engine
