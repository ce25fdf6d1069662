#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "discover/training.h"
#include "run/rank.h"

namespace circuitsweep {

// This rank's copy of a training that its team runs together. Every rank of the team makes the same calls,
// and gets the same answers. What one rank throws becomes the failure of the whole team.
class TeamTraining {
 public:
  using Checkpoint = std::optional<std::vector<std::int64_t>>;
  struct Parts {
    std::function<Engine&()> engine;
    std::function<TrainingInputs()> inputs;
    std::function<Checkpoint()> checkpoint;  // called on the team's first rank alone
  };
  TeamTraining(const RankContext& rank, const Parts& parts);

  enum class State { Running, Stopped, Finished, Failed };
  // Takes a step, unless the training has ended. It is the last if `wants_to_stop` holds on any rank, which
  // each rank asks once it has computed its microbatches.
  State step(const std::function<bool()>& wants_to_stop);

  // Null once this rank has failed, or knows that another has.
  const Training* training() const { return failure_ ? nullptr : training_.get(); }
  const std::string& failure() const { return failure_.value().second; }  // in State::Failed

 private:
  using Failure = std::pair<int, std::string>;  // the microbatch, and the reason

  void attempt(int microbatch, const std::function<void()>& action);
  void add_own_microbatches();
  void agree_on_failure();

  const RankContext& rank_;
  Engine* engine_ = nullptr;
  std::unique_ptr<Training> training_;
  std::vector<std::int64_t> sum_;
  std::optional<Failure> failure_;
};

}  // namespace circuitsweep
