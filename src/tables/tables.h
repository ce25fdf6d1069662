#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "run/sweep.h"
#include "tables/csv.h"
#include "tables/scorer.h"

namespace circuitsweep {

struct SweepTables {
  std::map<std::string, std::string> files;         // the text of each CSV file, by its name
  std::string display;                              // the table for the terminal
  std::map<std::string, std::size_t> failed_cells;  // their number, by status
  std::vector<Estimate> map_scores;                 // one for each of Plan::map_cells
};

SweepTables make_tables(const Plan& plan, Scorer& scorer);

// Writes a sweep's CSV files, results.h5, circuits and manifest, and returns the tables without their text.
// Writes nothing if other shards still have cells to compute. For rank 0, and in outputs.cpp.
std::optional<SweepTables> write_outputs(const Plan& plan, const RankContext& rank, const Sweep& sweep,
                                         const std::filesystem::path& out);

// A line of sweep.csv, for comparing a recomputed cell with a stored file.
Fields sweep_row(const Plan& plan, const Cell& cell, const ScoredCell& scored);

}  // namespace circuitsweep
