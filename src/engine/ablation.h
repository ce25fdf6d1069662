#pragma once

// The constant stream: what every destination reads when all its edges carry zero or a mean.

#include <span>
#include <vector>

#include "engine/reference.h"

namespace circuitsweep::engine {

// The constant stream has a row for each bin of the means and position that some token uses.
struct ConstantRows {
  ConstantRows(std::span<const Pair> pairs, const MeanBins* layout);  // null under `zero`, which has one bin

  RowsByPrompt by_pair;
  std::vector<std::int32_t> bins;       // by row
  std::vector<std::int32_t> positions;  // by row
};

// The run's z and MLP outputs are the means, or zeros if `means` is null. Its q, k and v are computed from
// the stream. Uses the workspace.
Activations run_constant_stream(Context& context, const ConstantRows& constants, const Means* means);

// Engine::partial_means
PartialMeans partial_means(Context& context, const ReferenceRuns& reference, const MeanBins& bins);

}  // namespace circuitsweep::engine
