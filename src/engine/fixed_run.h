#pragma once

#include <span>

#include "engine/reference.h"

namespace circuitsweep::engine {

// The run that supplies the values of the fixed edges. It is either one of the reference runs or, under an
// ablation, a constant stream (ablation.h).
struct FixedRun {
  // Throws std::invalid_argument if the fill is a mean, and `means` is missing or of the other kind.
  static FixedRun of(Fill fill, const Means* means);

  // Whether the model computed this run, so that a node with only fixed inputs gives its fixed output. An
  // ablation's value is not what the node would compute from the constant stream.
  bool is_real_run() const { return !is_ablation(fill); }
  // The first position at which the patched prompt's run can differ from this run.
  int first_position(const Pair& pair) const { return is_real_run() ? first_difference(pair) : 0; }

  // For some of a block's pairs: the rows of their tokens in this run, and in the unpatched run of the
  // prompts that are patched.
  RowsByPrompt rows(std::span<const Pair> block, const ReferenceRows& reference, Range pairs) const;
  RowsByPrompt unpatched_rows(const ReferenceRows& reference, Range pairs) const;
  // The activations that rows() indexes. Computing a constant stream uses the workspace.
  Activations activations(Context& context, const ReferenceRuns& reference, Range pairs) const;

  Fill fill = Fill::Corrupted;
  const MeanBins* bins = nullptr;  // null, like `means`, unless the fill is a mean
  const Means* means = nullptr;    // only activations() reads it
};

}  // namespace circuitsweep::engine
