#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "run/worker.h"
#include "schedule/teams.h"

namespace circuitsweep {

// What a round of trainings needs from the run around it.
struct TrainingHost {
  using Values = std::vector<std::int64_t>;

  std::function<bool()> should_stop;  // called on every rank
  // These two are called on the first rank of the training's team. A checkpoint is written when `save`
  // returns.
  std::function<std::optional<Values>(const PlannedTraining&)> load;
  std::function<void(const PlannedTraining&, Values checkpoint)> save;
  // These four are called on rank 0. A training is left out if `skip` holds when its turn comes.
  std::function<bool(const PlannedTraining&)> skip;
  std::function<void(const PlannedTraining&, double fraction)> advanced;
  std::function<void(const PlannedTraining&, Values scores)> finished;
  std::function<void(const PlannedTraining&, const std::string& reason)> failed;
};

// Runs each of the round's trainings on one of its teams. The worker must hold the round's models. Once any
// rank should stop, each training ends its step and saves a checkpoint. Every rank calls this, and it returns
// whether every training finished, failed or was skipped.
bool run_trainings(const Plan& plan, const TrainingRound& round, const RankContext& rank, Worker& worker,
                   const TrainingHost& host);

}  // namespace circuitsweep
