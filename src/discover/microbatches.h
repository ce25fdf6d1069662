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
  Reference reference(int step, int microbatch, Engine& engine);

  // For `steps` steps that each compute this fraction of a masked run of every edge.
  TrainingCost cost(int steps, Metric metric, double density) const;

 private:
  struct Group {
    std::vector<Pair> pairs;
    BlockCost cost;
    bool is_held = false;  // if not, its reference runs are made again for every step
    Reference reference;
  };

  std::uint64_t seed_;
  std::size_t edges_;  // of the graph
  int per_step_;
  std::vector<Group> groups_;
};

}  // namespace circuitsweep::discover
