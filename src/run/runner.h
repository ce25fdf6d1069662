#pragma once

#include <filesystem>

#include "results/progress.h"
#include "run/worker.h"
#include "schedule/work.h"

namespace circuitsweep {

// Does the work and stores its results in `out`. Rank 0 keeps `progress`, and with it the failures of models
// and sums, which end nothing else. Returns false where it was asked to stop first. Every rank calls this.
// Throws GroupError where results cannot be stored.
bool run_work(const Plan& plan, const Work& work, const RankContext& rank, const std::filesystem::path& out,
              Progress& progress);

}  // namespace circuitsweep
