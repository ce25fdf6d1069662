#include "engine/fixed_run.h"

#include <ranges>
#include <stdexcept>

#include "engine/ablation.h"

namespace circuitsweep::engine {

FixedRun FixedRun::of(Fill fill, const Means* means) {
  if (fill != Fill::Mean && fill != Fill::MeanPositional) return {.fill = fill};
  if (means == nullptr || means->bins.options().positional != (fill == Fill::MeanPositional))
    throw std::invalid_argument("a mean ablation needs means of its own kind");
  return {.fill = fill, .bins = &means->bins, .means = means};
}

RowsByPrompt FixedRun::rows(std::span<const Pair> block, const ReferenceRows& reference, Range pairs) const {
  if (!is_real_run()) return ConstantRows(pairs.of(block), bins).by_pair;
  return {std::from_range, pairs.of(fill == Fill::Clean ? reference.clean : reference.corrupted)};
}

RowsByPrompt FixedRun::unpatched_rows(const ReferenceRows& reference, Range pairs) const {
  return {std::from_range, pairs.of(fill == Fill::Clean ? reference.corrupted : reference.clean)};
}

Activations FixedRun::activations(Context& context, const ReferenceRuns& reference, Range pairs) const {
  if (is_real_run()) return reference.activations;
  return run_constant_stream(context, ConstantRows(pairs.of(reference.pairs), bins), means);
}

}  // namespace circuitsweep::engine
