#include "engine/token_batch.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <utility>

namespace circuitsweep::engine {
namespace {

// By position: a number for the set of names that the position has, or 0 if it has no name.
std::vector<std::int64_t> name_ids(const Target& target, Side side,
                                   std::map<std::vector<std::string>, std::int64_t>& ids_by_names) {
  std::vector<std::int64_t> ids(target.length(side));
  std::map<int, std::vector<std::string>> names;
  for (const std::string& name : std::views::keys(target.pair->positions)) {
    const Span span = target.named_span(name, side).value();
    for (int position = span.first; position < std::min(span.end(), target.length(side)); ++position)
      names[position].push_back(name);
  }
  for (const auto& [position, list] : names)
    ids[position] = ids_by_names.try_emplace(list, std::ssize(ids_by_names) + 1).first->second;
  return ids;
}

// A batch's rows in its two runs.
struct RunRows {
  RowsByPrompt base;
  RowsByPrompt changed;
};

RunRows run_rows(const TargetRows& block, Range targets, const BatchOptions& options) {
  RunRows rows{.base = options.fixed.rows(block, targets),
               .changed = options.fixed.unpatched_rows(block, targets)};
  if (options.base == BaseRun::Unpatched) std::swap(rows.base, rows.changed);
  return rows;
}

// Tokens can share a row if they share their rows in both runs. They must also have the same names, since a
// circuit may treat a named position differently.
Packing pack_batch(std::span<const Target> targets, const RunRows& rows, const BatchOptions& options) {
  const Side side = options.fixed.patched_side();
  std::map<std::vector<std::string>, std::int64_t> ids_by_names;
  std::vector<std::vector<TokenKey>> keys(targets.size());
  std::int64_t branch = 0;
  for (const auto [index, target] : std::views::enumerate(targets)) {
    if (target.starts_branch) ++branch;
    const int first = options.fixed.first_position(*target.pair);
    const std::vector<std::int64_t> names = name_ids(target, side, ids_by_names);
    for (int position = 0; position < target.length(side); ++position) {
      const std::int64_t identity = options.sharing == Sharing::WithinBranches
                                        ? branch
                                        : (names[position] << 32) + rows.changed[index][position];
      keys[index].push_back(
          {.identity = identity, .base_row = rows.base[index][position], .computed = position >= first});
    }
  }
  return Packing(keys);
}

}  // namespace

std::vector<std::int64_t> rows_by_target(const TargetRows& block, const BatchOptions& options) {
  std::vector<std::int64_t> rows(block.targets.size());
  if (options.sharing == Sharing::WithinBranches) {
    for (const auto [count, target] : std::views::zip(rows, block.targets)) {
      if (target.starts_branch)
        count = target.length(options.fixed.patched_side()) - options.fixed.first_position(*target.pair);
    }
    return rows;
  }
  const Packing packing =
      pack_batch(block.targets, run_rows(block, {.count = rows.size()}, options), options);
  for (const std::int32_t target : packing.first_prompts) ++rows[target];
  return rows;
}

TokenBatch TokenBatch::of(Context& context, const ReferenceRuns& reference, Range targets,
                          const BatchOptions& options) {
  const RunRows rows = run_rows(reference, targets, options);
  const Packing packing = pack_batch(targets.of(reference.targets), rows, options);
  const auto view = [&](const Activations& run, const RowsByPrompt& prompts) {
    const auto index = packing.by_row([&](int prompt, int position) { return prompts[prompt][position]; });
    return RunView{.run = run, .prompts = prompts, .index = context.table(index)};
  };
  const Activations fixed = options.fixed.activations(context, reference, targets);
  const bool from_fixed = options.base == BaseRun::Fixed;
  const RunView base = view(from_fixed ? fixed : reference.activations, rows.base);
  return {.range = targets,
          .targets = targets.of(reference.targets),
          .side = options.fixed.patched_side(),
          .packing = packing,
          .tokens = Tokens::of(context, packing),
          .base = base,
          .changed = options.idle ? base : view(from_fixed ? reference.activations : fixed, rows.changed)};
}

std::vector<std::int32_t> TokenBatch::targets_by_last_row(int copies) const {
  std::vector<std::int32_t> found(static_cast<std::size_t>(tokens.last_rows) * copies);
  for (const auto [target, row] : std::views::enumerate(packing.end_rows))
    std::fill_n(found.begin() + std::int64_t{row} * copies, copies,
                static_cast<std::int32_t>(range.first + target));
  return found;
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
