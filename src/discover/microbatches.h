#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "base/random.h"
#include "discover/training.h"

namespace circuitsweep::discover {

// Independent random numbers for each list of indices, such as a purpose, a step and a microbatch. A training
// keeps no generator, so any rank can draw any step's numbers, and a checkpoint need not hold them.
Random random_stream(std::uint64_t seed, std::initializer_list<std::int64_t> indices);

// A number from the standard logistic distribution, cut off near ±13.8.
double draw_logistic(Random& random);

// The pairs of each microbatch of each step. The discovery pairs are dealt once into groups, and a microbatch
// takes one group, so that a group's reference runs serve every epoch. Each epoch takes the groups in a new
// order.
class Microbatches {
 public:
  explicit Microbatches(const TrainingInputs& inputs);

  int per_step() const { return per_step_; }
  // A microbatch's number among those of all steps.
  std::int64_t turn(int step, int microbatch) const { return std::int64_t{step} * per_step_ + microbatch; }
  Reference reference(std::int64_t turn, Engine& engine);

  // Of all the steps, if each computes this fraction of a masked run of every member.
  TrainingCost cost(double density) const;

 private:
  struct Group {
    std::vector<Pair> pairs;
    BlockCost cost;
    bool is_held = false;  // if not, its reference runs are made again for every step
    Reference reference;
  };

  TrainingSettings settings_;
  Metric metric_;  // that the masked runs read
  Graph graph_;
  int per_step_;
  std::vector<Group> groups_;
};

}  // namespace circuitsweep::discover
