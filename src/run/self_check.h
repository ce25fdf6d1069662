#pragma once

#include <string>
#include <vector>

#include "run/check_model.h"
#include "run/rank.h"
#include "schedule/work.h"

// Checks that the ranks' GPUs compute what a CPU does, and that their transfers arrive intact. Every rank
// makes each call, and gets the same result. A fault is a line that names the rank, its card and what
// differed.
namespace circuitsweep {

// Sums a known vector through the ranks' collective. If they have GPUs, it broadcasts known bytes too.
std::vector<std::string> check_transfers(const RankContext& rank);

struct CardsCheck {
  double gap = 0;  // the greatest of any reading on any card
  std::vector<std::string> faults;
};
// Runs the model on rank 0's CPU and on each rank's GPU.
CardsCheck check_cards(const RankContext& rank, const CheckModel& model);

// The checks of one sweep, each of which is made only once.
class SelfCheck {
 public:
  explicit SelfCheck(const RankContext& rank) : rank_(rank) {}

  // Makes the checks that `work` calls for, which are none on the CPU. Throws GroupError if one fails.
  void require(const Plan& plan, const Work& work);

 private:
  const RankContext& rank_;
  std::vector<CheckModel> passed_;
};

}  // namespace circuitsweep
