#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/schedule.h"
#include "engine/token_batch.h"

namespace circuitsweep::engine {

// Engine::evaluate
std::vector<MetricValues> evaluate(Context& context, const ReferenceRuns& reference,
                                   std::span<const Circuit> circuits, Intervention intervention,
                                   std::span<const Metric> metrics, const Means* means);

// The metrics of schedule(0) to schedule(count - 1). Only a few schedules are held at a time.
std::vector<MetricValues> run_schedules(Context& context, const ReferenceRuns& reference, std::size_t count,
                                        const std::function<Schedule(std::size_t)>& schedule,
                                        const FixedRun& fixed, BaseRun base, std::span<const Metric> metrics);

// The metrics of the reference's clean or corrupted prompts.
MetricValues unpatched_metrics(Context& context, const ReferenceRuns& reference, const RowsByPrompt& prompts,
                               std::span<const Metric> metrics);

}  // namespace circuitsweep::engine
