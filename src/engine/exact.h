#pragma once

// Attribution without gradients: the metric lost when one edge, or one node, is knocked out.

#include <cstdint>
#include <vector>

#include "engine/fixed_run.h"

namespace circuitsweep::engine {

// Roughly how many passes through the whole model the attribution takes.
double exact_passes(const Graph& graph, const Attribution& attribution);

std::vector<std::int64_t> attribute_exactly(Context& context, const ReferenceRuns& reference,
                                            const Attribution& attribution, std::size_t population,
                                            const FixedRun& fixed);

}  // namespace circuitsweep::engine
