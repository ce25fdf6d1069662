#pragma once

// Attribution without gradients: the metric lost when one edge, or one node, is knocked out.

#include <cstdint>
#include <vector>

#include "engine/reference.h"

namespace circuitsweep::engine {

// Its cost, in passes through the whole model.
double exact_passes(const Graph& graph, const Attribution& attribution);

std::vector<std::int64_t> attribute_exactly(Context& context, const ReferenceRuns& reference,
                                            const Attribution& attribution, std::size_t population,
                                            const Means* means);

}  // namespace circuitsweep::engine
