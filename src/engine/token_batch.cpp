#include "engine/token_batch.h"

#include <map>
#include <ranges>
#include <string>
#include <utility>

namespace circuitsweep::engine {
namespace {

// By position: a number for the set of names that the position has, or 0 if it has no name.
std::vector<std::int64_t> name_ids(const Pair& pair,
                                   std::map<std::vector<std::string>, std::int64_t>& ids_by_names) {
  std::map<int, std::vector<std::string>> names;
  for (const auto& [name, position] : pair.positions) names[position].push_back(name);
  std::vector<std::int64_t> ids(pair.clean.size());
  for (const auto& [position, list] : names)
    ids.at(position) = ids_by_names.try_emplace(list, std::ssize(ids_by_names) + 1).first->second;
  return ids;
}

// A batch's rows in its two runs.
struct RunRows {
  RowsByPrompt base;
  RowsByPrompt changed;
};

RunRows run_rows(std::span<const Pair> block, const ReferenceRows& reference, Range pairs,
                 const BatchOptions& options) {
  RunRows rows{.base = options.fixed.rows(block, reference, pairs),
               .changed = options.fixed.unpatched_rows(reference, pairs)};
  if (options.base == BaseRun::Unpatched) std::swap(rows.base, rows.changed);
  return rows;
}

// Tokens can share a row if they share their rows in both runs. They must also have the same names, since a
// circuit may treat a named position differently.
Packing pack_batch(std::span<const Pair> pairs, const RunRows& rows, const BatchOptions& options) {
  std::map<std::vector<std::string>, std::int64_t> ids_by_names;
  std::vector<std::vector<TokenKey>> keys(pairs.size());
  for (const auto [index, pair] : std::views::enumerate(pairs)) {
    const int first = options.fixed.first_position(pair);
    const std::vector<std::int64_t> names = name_ids(pair, ids_by_names);
    for (int position = 0; position < std::ssize(pair.clean); ++position) {
      const std::int64_t identity =
          options.sharing == Sharing::None ? index : (names[position] << 32) + rows.changed[index][position];
      keys[index].push_back(
          {.identity = identity, .base_row = rows.base[index][position], .computed = position >= first});
    }
  }
  return Packing(keys);
}

}  // namespace

std::vector<std::int64_t> rows_by_pair(std::span<const Pair> block, const ReferenceRows& reference,
                                       const BatchOptions& options) {
  std::vector<std::int64_t> rows(block.size());
  if (options.sharing == Sharing::None) {
    for (const auto [count, pair] : std::views::zip(rows, block))
      count = std::ssize(pair.clean) - options.fixed.first_position(pair);
    return rows;
  }
  const Packing packing =
      pack_batch(block, run_rows(block, reference, {.count = block.size()}, options), options);
  for (const std::int32_t pair : packing.first_prompts) ++rows[pair];
  return rows;
}

TokenBatch TokenBatch::of(Context& context, const ReferenceRuns& reference, Range pairs,
                          const BatchOptions& options) {
  const RunRows rows = run_rows(reference.pairs, reference.rows, pairs, options);
  const Packing packing = pack_batch(pairs.of(reference.pairs), rows, options);
  const auto view = [&](const Activations& run, const RowsByPrompt& prompts) {
    const auto index = packing.by_row([&](int prompt, int position) { return prompts[prompt][position]; });
    return RunView{.run = run, .prompts = prompts, .index = context.table(index)};
  };
  const Activations fixed = options.fixed.activations(context, reference, pairs);
  const bool from_fixed = options.base == BaseRun::Fixed;
  const RunView base = view(from_fixed ? fixed : reference.activations, rows.base);
  return {.range = pairs,
          .pairs = pairs.of(reference.pairs),
          .packing = packing,
          .tokens = Tokens::of(context, packing),
          .base = base,
          .changed = options.idle ? base : view(from_fixed ? reference.activations : fixed, rows.changed)};
}

// The packing puts the prompts' last tokens first.
RowSet TokenBatch::rows_at(Need need) const {
  switch (need) {
    case Need::Nowhere:
      return {};
    case Need::LastToken:
      return {.count = tokens.last_rows};
    case Need::Everywhere:
      return {.count = tokens.rows};
  }
  std::unreachable();
}

kernels::Difference TokenBatch::difference(const std::optional<Sublayer>& writer, const Tensor& out,
                                           int first) const {
  kernels::Difference kernel{.width = static_cast<int>(out.size(-1)), .out = operand(out)};
  const Depth depth = writer ? writer->after : Depth::embedding();
  kernel.changed = changed.stream(depth, first);
  kernel.base = base.stream(depth, first);
  if (!writer) return kernel;
  switch (writer->kind) {
    case Sublayer::Kind::Attention:
      kernel.changed = changed.rows(changed.run.z[writer->layer], first);
      kernel.base = base.rows(base.run.z[writer->layer], first);
      break;
    case Sublayer::Kind::Mlp:
      kernel.changed_before = changed.stream(writer->before, first);
      kernel.base_before = base.stream(writer->before, first);
      break;
  }
  return kernel;
}

}  // namespace circuitsweep::engine
