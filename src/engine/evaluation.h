#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/schedule.h"
#include "engine/token_batch.h"

namespace circuitsweep::engine {

// Engine::evaluate
std::vector<MetricValues> evaluate(Context& context, const ReferenceRuns& reference,
                                   std::span<const Circuit> circuits, Intervention intervention,
                                   std::span<const Metric> metrics, const Means* means);

// Schedules and final streams are held for this many circuits at a time.
inline constexpr std::int64_t kCircuitsAtOnce = 32;

// [schedules, the block's targets, d_model]: the stream that the logits read at each target's last token.
Tensor final_streams(Context& context, const ReferenceRuns& reference, std::vector<Schedule> schedules,
                     const BatchOptions& options);

// The metrics of the reference's clean or corrupted prompts.
MetricValues unpatched_metrics(Context& context, const ReferenceRuns& reference, Side side,
                               std::span<const Metric> metrics);

}  // namespace circuitsweep::engine
