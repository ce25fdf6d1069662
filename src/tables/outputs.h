#pragma once

#include <filesystem>
#include <optional>

#include "run/sweep.h"
#include "tables/tables.h"

namespace circuitsweep {

// Writes a sweep's CSV files, results.h5, circuits and manifest, and returns the tables without their text.
// Writes nothing if other shards still have cells to compute. For rank 0.
std::optional<SweepTables> write_outputs(const Plan& plan, const RankContext& rank, const Sweep& sweep,
                                         const std::filesystem::path& out);

}  // namespace circuitsweep
