#pragma once

#include <cstdint>
#include <vector>

#include "engine/fixed_run.h"

namespace circuitsweep::engine {

// Each step's radial terms are kept until the edge products, so a longer path is taken in several rounds.
inline constexpr int kStepsInRound = 8;

// For the methods that take gradients: the most rows in one batch, and the workspace for a batch of `rows`.
// `shifted` is FixedRun::shifted.
std::int64_t attribution_rows(const Architecture& model, const Tuning& tuning, const Attribution& attribution,
                              bool shifted);
std::int64_t attribution_bytes(const Architecture& model, const Tuning& tuning,
                               const Attribution& attribution, bool shifted, std::int64_t rows);

// The patched runs that `exact` takes.
struct ExactRuns {
  std::size_t count = 0;
  double passes = 0;  // through the whole model, roughly; a run starts at the member that it knocks out
};
ExactRuns exact_runs(const Graph& graph, const Attribution& attribution);

// Attribution without gradients: the metric lost when one edge, node or neuron is knocked out. `reference`
// must be one of the runs that runs_for gives.
std::vector<std::int64_t> attribute_exactly(Context& context, const ReferenceRuns& reference,
                                            const Attribution& attribution, std::size_t population,
                                            const FixedRun& fixed);

// Engine::attribute
std::vector<std::int64_t> attribute(Context& context, const ReferenceRuns& reference,
                                    const Attribution& attribution, std::size_t population,
                                    const Means* means);

}  // namespace circuitsweep::engine
