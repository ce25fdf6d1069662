#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "discover/adam.h"
#include "discover/members.h"
#include "discover/microbatches.h"
#include "discover/training.h"

namespace circuitsweep::discover {

// A training whose parameters follow the gradients of masked runs. A method says what one microbatch's
// gradient is and how to take a step; this class sums the microbatches and keeps the state.
class MaskTraining : public Training {
 public:
  bool finished() const final { return step_ == settings_.steps; }
  double fraction_done() const final { return static_cast<double>(step_) / settings_.steps; }
  int microbatches() const final { return microbatches_.per_step(); }
  std::size_t sum_size() const final { return adam_.values.size(); }
  void add_microbatch(int microbatch, Engine& engine, std::span<std::int64_t> sum) final;
  void advance(std::span<const std::int64_t> sum) final;
  std::vector<std::int64_t> checkpoint() const final;
  void restore(std::span<const std::int64_t> checkpoint) final;
  std::vector<std::int64_t> scores() const final { return members_.scores(member_values()); }

 protected:
  // The first parameters are the members'. They start at 0, like the `extra_parameters` that follow them.
  MaskTraining(const TrainingInputs& inputs, std::size_t extra_parameters);

  struct Microbatch {
    int index;          // within its step
    std::int64_t turn;  // Microbatches::turn
    Engine& engine;
    Reference reference;
  };

  const TrainingSettings& settings() const { return settings_; }
  const Members& members() const { return members_; }
  int step() const { return step_; }
  const std::vector<double>& parameters() const { return adam_.values; }
  Adam& adam() { return adam_; }

 private:
  virtual std::vector<double> gradient(const Microbatch& microbatch) const = 0;  // by parameter
  virtual void update(std::vector<double> gradient) = 0;  // given the mean over the microbatches
  virtual std::vector<double> member_values() const;      // a higher one ranks first

  TrainingSettings settings_;
  Members members_;
  Microbatches microbatches_;
  Adam adam_;
  int step_ = 0;
};

}  // namespace circuitsweep::discover
