#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "tables/csv.h"
#include "tables/scorer.h"

namespace circuitsweep {

struct SweepTables {
  std::map<std::string, std::string> files;         // the text of each CSV file, by its name
  std::string display;                              // the table for the terminal
  std::map<std::string, std::size_t> failed_cells;  // their number, by status
};

SweepTables make_tables(const Plan& plan, Scorer& scorer);

// Lines of sweep.csv, for comparing recomputed cells with a stored file.
Fields sweep_header();
Fields sweep_row(const Plan& plan, const Cell& cell, const ScoredCell& scored);

}  // namespace circuitsweep
