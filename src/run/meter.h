#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "results/progress.h"
#include "schedule/work.h"
#include "store/background.h"

namespace circuitsweep {

// Counts the work that is done, and shows it on the terminal and to `status`. A training counts as one unit.
// Only rank 0 counts.
class Meter {
 public:
  Meter(const Plan& plan, const Work& work, Progress& progress, Background& writer,
        std::filesystem::path out);

  void count_done(const Unit& unit);
  // The first call for a training gives the fraction from which it starts or resumes.
  void count_fraction(const PlannedTraining& training, double fraction);
  void count_done(const PlannedTraining& training);

 private:
  using Clock = std::chrono::steady_clock;

  void show();

  const Plan& plan_;
  Progress& progress_;
  Background& writer_;
  std::filesystem::path out_;
  std::set<std::pair<Sum, int>> units_left_;        // each as its sum and its ordinal
  std::map<Index<ScoreSource>, double> fractions_;  // of the trainings that are running
  double flops_ = 0;
  double flops_done_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point reported_;
};

}  // namespace circuitsweep
