#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "page/run.h"

namespace circuitsweep::page {

struct RankedMethod {
  struct Result {
    Estimate value;
    double rank = 0;  // 1 is best, and tied methods get the mean of their ranks
  };

  std::string name;
  std::map<std::size_t, Result> results;  // by index into MethodRanking::tasks, if the method has that task
  double mean_rank = 0;
  // The outcomes of its paired comparisons in differences.csv.
  std::size_t won = 0;
  std::size_t lost = 0;
  std::size_t undecided = 0;
};

// Ranks methods by one measure, at one level and under one intervention. Methods are compared on a task if
// they have the same sizes there, whichever folders they come from.
struct MethodRanking {
  Level level = Level::Edge;
  Intervention intervention;
  Measure measure = Measure::Score;   // an area for methods with several sizes, and else the score
  Rows tasks;                         // one of the rows of each task
  std::vector<RankedMethod> methods;  // best first
};

// Leaves out patching-in, control datasets, tasks that support no comparison (obstacle_of), and random
// methods that are empty at any size.
std::vector<MethodRanking> rank_methods(const Runs& runs);

}  // namespace circuitsweep::page
