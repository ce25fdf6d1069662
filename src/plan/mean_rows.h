#pragma once

#include <cstddef>
#include <vector>

#include "plan/sample.h"

// Which rows a mean ablation averages. A mean over n rows carries about 1 / n of each one's answer, so it
// leaves out the rows that it ablates wherever the dataset has others.
namespace circuitsweep {

// A group's mean takes as many held-out rows as it has rows to ablate, within these bounds.
inline constexpr std::size_t kFewestHeldOutRows = 20;
inline constexpr std::size_t kMostHeldOutRows = 256;

struct MeanRows {
  std::vector<RowIndices> held_out;  // for each group that has enough such rows
  RowIndices own;                    // the other groups' ablated rows, and the few that they could hold out
};

// The rows for the means of `ablated`. A held-out row has none of the clean prompts of `drawn`, which is
// `ablated` before `keep`. Nor does it have those of `drawn.reserved`, unless a small group would
// then have too few. The rows come in one order for all seeds, so that seeds can share a group's reference
// runs.
MeanRows choose_mean_rows(const Dataset& dataset, const EncodedDataset& encoded, const Sample& ablated,
                          const Sample& drawn, bool over_corrupted);

// The further rows that fill up the sample's small groups for a mean. Throws InputError if there are too few.
RowIndices top_up_rows(const EncodedDataset& dataset, const Sample& sample);

}  // namespace circuitsweep
