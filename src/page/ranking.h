#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "page/runs.h"

namespace circuitsweep::page {

struct Standing {
  std::string method;
  std::vector<std::optional<Estimate>> values;  // by task
  std::vector<double> ranks;  // by task: 1 is best, and ties share; NaN where it took no part
  double mean_rank = 0;
  // Its paired comparisons in differences.csv.
  std::size_t won = 0;
  std::size_t lost = 0;
  std::size_t undecided = 0;
};

// Methods against each other, by one measure, at one level and under one intervention. They meet on a task
// where they have the same sizes, whichever folder they are from.
struct League {
  std::string level;
  std::string intervention;
  std::string measure;              // cmd or cpr for curves; score for a single size
  Rows tasks;                       // a row of summary.csv for each
  std::vector<Standing> standings;  // best first
};

// Patching-in and control tasks rank nothing.
std::vector<League> rank_methods(const Runs& runs);

}  // namespace circuitsweep::page
