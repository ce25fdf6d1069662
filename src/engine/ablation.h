#pragma once

// The constant stream: what every destination reads when all its edges carry zero or a mean.

#include <span>
#include <vector>

#include "engine/fixed_run.h"

namespace circuitsweep::engine {

// The run's z and MLP outputs are the means, or zeros if `means` is null. Its q, k and v are computed from
// the stream. Uses the workspace.
Activations run_constant_stream(Context& context, const AssembledRows& constants, const Means* means);

// [bins, neurons]: the means of some of a layer's neurons, or of all if none is listed. They are zeros if
// `means` is null.
Tensor constant_neurons(const Context& context, std::span<const std::int32_t> bins, const Means* means,
                        int layer, std::span<const std::int32_t> neurons = {});

// Engine::partial_means
PartialMeans partial_means(Context& context, const ReferenceRuns& reference, const MeanBins& bins);

}  // namespace circuitsweep::engine
