#pragma once

#include <filesystem>

#include "results/progress.h"
#include "run/rank.h"
#include "schedule/work.h"

namespace circuitsweep {

// Runs the work's rounds, and stores the results in `out`. A model or a sum that fails does not stop the
// rest: rank 0 notes the failure in `progress`, which only it keeps up to date. Returns false if it was asked
// to stop first. Every rank calls this. Throws GroupError if results cannot be stored.
bool run_work(const Plan& plan, const Work& work, const RankContext& rank, const std::filesystem::path& out,
              Progress& progress);

}  // namespace circuitsweep
