#pragma once

#include <cstdint>
#include <vector>

#include "engine/reference.h"

namespace circuitsweep::engine {

// Each step's norm terms are kept until the product with Δ, so longer paths take several rounds.
inline constexpr int kStepsInRound = 8;

// The most computed rows in one gradient pass, and the workspace for a part of `rows`.
std::int64_t attribution_rows(const Architecture& model, const Tuning& tuning,
                              const Attribution& attribution);
std::int64_t attribution_bytes(const Architecture& model, const Tuning& tuning,
                               const Attribution& attribution, std::int64_t rows);

std::vector<std::int64_t> attribute(Context& context, const ReferenceRuns& reference,
                                    const Attribution& attribution, std::size_t population,
                                    const Means* means);

}  // namespace circuitsweep::engine
