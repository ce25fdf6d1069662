#pragma once

#include <cstddef>
#include <filesystem>

#include "tables/scorer.h"

namespace circuitsweep {

inline constexpr int kResultsFormat = 1;
inline constexpr std::size_t kCircuitFolderBytes = 256'000'000;

// results.h5: every example's values, and the discovered scores.
void write_results_h5(const Plan& plan, Results& results, const Scorer& scorer,
                      const std::filesystem::path& path);

// The discovered scores in EAP-IG's JSON, up to kCircuitFolderBytes. Returns how many were left out.
std::size_t write_circuits(const Plan& plan, const Results& results, const std::filesystem::path& folder);

}  // namespace circuitsweep
