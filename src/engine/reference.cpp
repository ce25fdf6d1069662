#include "engine/reference.h"

#include <algorithm>
#include <format>

#include "circuitsweep/error.h"

namespace circuitsweep::engine {
namespace {

// The library's callers get an error where the kernels would read out of bounds.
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
  ReferenceRuns runs{
      {block.begin(), block.end()}, {}, {}, Activations::allocate(context, packing.rows(), options)};
  for (std::size_t pair = 0; pair < block.size(); ++pair) {
    runs.clean_rows.push_back(packing.rows_of(pair));
    runs.corrupted_rows.push_back(packing.rows_of(block.size() + pair));
  }
  return runs;
}

at::TensorOptions host_memory(const Context& context) {
  return at::TensorOptions().pinned_memory(context.device().is_cuda());
}

// `runs` itself, or a copy with its activations in other memory. Only a copy to the host waits.
Activations moved(const Context& context, const Activations& from, const at::TensorOptions& options) {
  if (from.stream.device() == options.device()) return from;
  const std::int64_t count = from.stream.size(1);
  Activations to = Activations::allocate(context, count, options);
  to.bytes->copy_(*from.bytes, /*non_blocking=*/options.device().is_cuda());
  return to;
}

HostActivations expose(const ReferenceRuns& runs, const Activations& host) {
  HostActivations exposed{{}, runs.clean_rows, runs.corrupted_rows, std::make_shared<Activations>(host)};
  const auto add = [&](const char* name, const Tensor& array) {
    if (!array.defined()) return;
    exposed.arrays.push_back({name,
                              {array.sizes().begin(), array.sizes().end()},
                              {floats(array), static_cast<std::size_t>(array.numel())}});
  };
  add("stream", host.stream);
  add("qkv", host.qkv);
  add("z", host.z);
  add("head_sums", host.head_sums);
  return exposed;
}

}  // namespace

Activations::Activations(Arena& arena, const Architecture& model, std::int64_t rows)
    : stream(arena.paged({2 * model.layers + 1, rows, model.d_model})),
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

PlainScratch::PlainScratch(Arena& arena, const Architecture& model, std::int64_t rows)
    : operands(arena, model, rows),
      product(arena.matrix(rows, model.d_model)),
      hidden(arena.matrix(rows, hidden_width(model))) {}

LayerBuffers PlainScratch::layer(const Activations& kept, int layer) const {
  return {.before = kept.stream[2 * layer],
          .middle = kept.stream[2 * layer + 1],
          .after = kept.stream[2 * layer + 2],
          .projected = kept.qkv[layer],
          .qkv = kept.qkv[layer],
          .z = kept.z[layer],
          .head_sum = kept.head_sums.defined() ? kept.head_sums[layer] : product,
          .hidden = hidden,
          .mlp_product = product};
}

Reference run_reference(Context& context, std::span<const Pair> block) {
  check_pairs(context.model(), block);
  const Packing packing = pack_reference(block);
  auto runs =
      std::make_shared<ReferenceRuns>(unfilled(context, block, packing, at::device(context.device())));
  const Activations& kept = runs->activations;
  const Tokens tokens(packing, context.device());
  const auto scratch = context.workspace.lay_out<PlainScratch>(context.model(), tokens.rows);

  const std::vector<Token> ids = packing.by_row([&](std::size_t prompt, int position) {
    return prompt < block.size() ? block[prompt].clean[position]
                                 : block[prompt - block.size()].corrupted[position];
  });
  start_stream(context, tokens, embed(context, ids), kept.stream[0]);
  for (int layer = 0; layer < context.model().layers; ++layer) {
    run_layer(context, layer, {tokens, 1, kept.qkv}, scratch.layer(kept, layer), scratch.operands,
              tokens.rows);
  }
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
  return std::make_shared<ReferenceRuns>(ReferenceRuns{{block.begin(), block.end()},
                                                       filled.clean_rows,
                                                       filled.corrupted_rows,
                                                       moved(context, host, at::device(context.device()))});
}

void gather_final(Context& context, const Activations& run, const RowsByPrompt& prompts, const Tensor& out) {
  std::vector<std::int32_t> ends;
  for (const std::vector<std::int32_t>& prompt : prompts) ends.push_back(prompt.back());
  context.run(
      kernels::Blend{context.model().d_model, operand(out), rows(run.stream[-1], context.table(ends).data())},
      {std::ssize(ends)});
}

}  // namespace circuitsweep::engine
