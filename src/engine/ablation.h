#pragma once

// The constant stream: what every destination reads when all its edges carry zero or a mean.

#include <span>
#include <vector>

#include "engine/reference.h"

namespace circuitsweep::engine {

// What the fixed edges carry.
struct Filling {
  Filling(Fill kind, const Means* averages);

  Fill fill;
  const Means* means = nullptr;  // null unless the fill is a mean
};

// The constant stream has a row for each mean slot and position that some token uses.
struct ConstantRows {
  ConstantRows(std::span<const Pair> pairs, const Means* means);

  RowsByPrompt by_pair;
  std::vector<std::int32_t> slots;  // by row
  std::vector<std::int32_t> positions;
};

// Its z and MLP outputs are the ablation's values, and its q, k and v are computed from the stream.
// Uses the workspace.
Activations run_constant_stream(Context& context, const ConstantRows& constants, const Means* means);

MeanShare mean_share(Context& context, const ReferenceRuns& reference, const MeanSlots& slots);

}  // namespace circuitsweep::engine
