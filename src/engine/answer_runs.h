#pragma once

// A block's cached reference runs end with its prompts. A metric of whole answers needs runs that go on
// through the answers, and these are made when such a metric is first read.

#include <generator>
#include <span>
#include <vector>

#include "engine/reference.h"

namespace circuitsweep::engine {

// The ranges of a block's pairs that are run together with their answers, so that many long answers do not
// take much more memory than a block may.
std::vector<Range> answer_parts(const Architecture& model, const Tuning& tuning, std::span<const Pair> block,
                                std::span<const Metric> metrics);

// The runs from which `metrics` are read: `reference` itself, or the runs of each of its answer_parts in
// turn. Making those uses the workspace.
std::generator<const ReferenceRuns&> runs_for(Context& context, const ReferenceRuns& reference,
                                              std::span<const Metric> metrics);

// Appends the values of the pairs of one more part.
void append_pairs(MetricValues& values, const MetricValues& more);
void append_pairs(std::vector<MetricValues>& results, const std::vector<MetricValues>& more);

}  // namespace circuitsweep::engine
