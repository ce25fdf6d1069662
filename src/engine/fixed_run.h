#pragma once

#include <span>
#include <vector>

#include "engine/reference.h"

namespace circuitsweep::engine {

// The rows of a run that is put together from given outputs. It has a row for each origin and position that
// some token uses. An origin is a bin of the means, or a row of the reference runs.
struct AssembledRows {
  explicit AssembledRows(const RowsByPrompt& origins_by_prompt);

  RowsByPrompt by_prompt;
  std::vector<std::int32_t> origins;    // by row
  std::vector<std::int32_t> positions;  // by row
};

// The run that supplies the values of the fixed edges. It is one of the reference runs, a shifted run
// (shifted_run.h) or, under an ablation, a constant stream (ablation.h).
struct FixedRun {
  // Throws std::invalid_argument if the fill is a mean, and `means` is missing or of the other kind.
  static FixedRun of(std::span<const Pair> block, Fill fill, const Means* means = nullptr);

  // Whether the model computed this run, so that a node with only fixed inputs gives its fixed output. An
  // ablation's value, or a partner's, is not what the node would compute from the fixed stream.
  bool is_real_run() const { return !is_ablation(fill) && !shifted; }
  Side patched_side() const { return fill == Fill::Clean ? Side::Corrupted : Side::Clean; }
  // The first position at which the patched prompt's run can differ from this run.
  int first_position(const Pair& pair) const { return is_ablation(fill) ? 0 : first_difference(pair); }
  // Takes the partners' rows of the reference runs as they are. That serves a pass which reads from this run
  // only neurons, and the keys and values of the common start.
  FixedRun unshifted() const { return {.fill = fill, .bins = bins, .means = means}; }

  // Each of these takes some of a block's targets, and gives a number for each token of the patched prompts.
  // The origin of a token's fixed values is its bin, or its partner's row in the reference runs.
  RowsByPrompt origins(const TargetRows& block, Range targets) const;
  RowsByPrompt rows(const TargetRows& block, Range targets) const;            // in activations()
  RowsByPrompt unpatched_rows(const TargetRows& block, Range targets) const;  // in the reference runs

  // Computing a run that is not a real one uses the workspace.
  Activations activations(Context& context, const ReferenceRuns& reference, Range targets) const;

  Fill fill = Fill::Corrupted;
  bool shifted = false;            // the values come from the other prompt, and some pair's lengths differ
  const MeanBins* bins = nullptr;  // null, like `means`, unless the fill is a mean
  const Means* means = nullptr;    // only activations() reads it
};

}  // namespace circuitsweep::engine
