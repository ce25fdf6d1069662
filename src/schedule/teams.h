#pragma once

#include <set>
#include <vector>

#include "discover/training.h"
#include "plan/plan.h"

// Shares a backlog's trainings among the ranks. None of this affects a result.
namespace circuitsweep {

struct RoundLimits;

struct PlannedTraining {
  Index<ScoreSource> scores;
  int model = 0;
  TrainingCost cost;
};

// The trainings that run while the ranks hold some models. A team is consecutive ranks, which run one
// training at a time and share out the microbatches of its steps. A team that is free takes the first
// training that is left.
struct TrainingRound {
  std::vector<PlannedTraining> trainings;  // the costliest first
  std::vector<int> teams;                  // the number of ranks in each; any further rank waits

  std::set<int> models() const;
  double longest_flops() const;  // of the rank that ends last, if the costs are right
};

TrainingInputs training_inputs(const Plan& plan, Index<ScoreSource> scores);

// One round or two, whichever is expected to end sooner.
std::vector<TrainingRound> form_teams(std::vector<PlannedTraining> trainings, int ranks);

// The rounds for those of the scores that are trained.
std::vector<TrainingRound> training_rounds(const Plan& plan, const std::set<Index<ScoreSource>>& scores,
                                           const RoundLimits& limits);

}  // namespace circuitsweep
