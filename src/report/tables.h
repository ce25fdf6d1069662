#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "report/scorer.h"

namespace circuitsweep {

// The text of the CSV files (docs/results.md), and of the table for the terminal.
struct SweepTables {
  std::string sweep;
  std::string summary;
  std::string curves;
  std::map<std::string, std::string> studies;  // by file name
  std::string display;
  std::map<std::string, std::size_t> failed_cells;  // by status
};

SweepTables make_tables(const Plan& plan, Scorer& scorer);

Fields sweep_header();
Fields sweep_row(const Plan& plan, const Cell& cell, const ScoredCell& scored);

}  // namespace circuitsweep
