#pragma once

#include <span>
#include <vector>

#include "engine/reference.h"

namespace circuitsweep::engine {

// The most computed rows in one patched pass.
std::int64_t patched_pass_rows(const Architecture& model, const Tuning& tuning);

std::vector<MetricValues> evaluate(Context& context, const ReferenceRuns& reference,
                                   std::span<const Circuit> circuits, Intervention intervention,
                                   std::span<const Metric> metrics, const Means* means);

// The metrics of the reference's clean or corrupted prompts.
MetricValues unpatched_metrics(Context& context, const ReferenceRuns& reference, const RowsByPrompt& prompts,
                               std::span<const Metric> metrics);

}  // namespace circuitsweep::engine
