#include "engine/fixed_run.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <stdexcept>

#include "base/partners.h"
#include "engine/ablation.h"
#include "engine/shifted_run.h"

namespace circuitsweep::engine {

AssembledRows::AssembledRows(const RowsByPrompt& origins_by_prompt) {
  std::map<std::pair<std::int32_t, std::int32_t>, std::int32_t> known;
  for (const std::vector<std::int32_t>& prompt : origins_by_prompt) {
    std::vector<std::int32_t>& rows = by_prompt.emplace_back();
    for (std::int32_t position = 0; position < std::ssize(prompt); ++position) {
      const auto [found, fresh] =
          known.try_emplace({prompt[position], position}, static_cast<std::int32_t>(origins.size()));
      if (fresh) {
        origins.push_back(prompt[position]);
        positions.push_back(position);
      }
      rows.push_back(found->second);
    }
  }
}

FixedRun FixedRun::of(std::span<const Pair> block, Fill fill, const Means* means) {
  if (!is_ablation(fill))
    return {.fill = fill, .shifted = !std::ranges::all_of(block, &Pair::has_equal_lengths)};
  if (fill == Fill::Zero) return {.fill = fill};
  if (means == nullptr || means->bins.options().positional != (fill == Fill::MeanPositional))
    throw std::invalid_argument("a mean ablation needs means of its own kind");
  return {.fill = fill, .bins = &means->bins, .means = means};
}

RowsByPrompt FixedRun::origins(const TargetRows& block, Range targets) const {
  RowsByPrompt all;
  for (const auto [target, other_rows] :
       std::views::zip(targets.of(block.targets), targets.of(block.rows.of(other(patched_side()))))) {
    std::vector<std::int32_t>& found = all.emplace_back();
    for (int position = 0; position < target.length(patched_side()); ++position) {
      if (is_ablation(fill)) {
        found.push_back(bins != nullptr ? bins->bin(*target.pair, position) : 0);
      } else {
        found.push_back(other_rows[target.partner(patched_side(), position)]);
      }
    }
  }
  return all;
}

RowsByPrompt FixedRun::rows(const TargetRows& block, Range targets) const {
  return is_real_run() ? origins(block, targets) : AssembledRows(origins(block, targets)).by_prompt;
}

RowsByPrompt FixedRun::unpatched_rows(const TargetRows& block, Range targets) const {
  return {std::from_range, targets.of(block.rows.of(patched_side()))};
}

Activations FixedRun::activations(Context& context, const ReferenceRuns& reference, Range targets) const {
  if (is_real_run()) return reference.activations;
  const AssembledRows assembled(origins(reference, targets));
  return shifted ? run_shifted(context, reference, assembled)
                 : run_constant_stream(context, assembled, means);
}

}  // namespace circuitsweep::engine
