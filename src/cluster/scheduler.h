#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace circuitsweep {

// What the scheduler knows of a work unit.
struct Task {
  int model = 0;
  int block = 0;    // unique across models. Units of one block share its reference runs
  double cost = 0;  // in any unit of time
};

// Decides which unit an idle rank takes. It has no clock and sends nothing, so a simulation can drive it.
// In order of preference, a rank gets:
//   1. a unit of a block that it has run, in this phase or the last, the most recent block first;
//   2. a unit of a block that has more than a rank's share of the work left, and would set the finish time;
//   3. the costliest block that no rank has run, from its current model while that has one;
//   4. a unit of the block that has the most work left.
// A block's units go out costliest first.
class Scheduler {
 public:
  explicit Scheduler(int ranks) : ranks_(ranks) {}

  void start_phase(std::span<const Task> tasks);
  std::optional<std::size_t> next(int rank);  // an index into the phase's tasks; none once all are out
  // The block that a rank should get after its current one, for it to read ahead. Others now take that
  // block only once no fresh one is left.
  std::optional<int> reserve_block(int rank);

 private:
  using ByCost = std::set<std::pair<double, int>>;  // (work left, block)
  struct Block {
    double cost = 0;
    std::vector<std::size_t> tasks;  // cheapest first
  };
  struct Rank {
    int model = -1;
    std::vector<int> blocks;     // run in this phase, oldest first
    std::vector<int> returning;  // to go back to, the next one last
  };

  std::optional<int> choose_block(Rank& rank);
  std::optional<int> fresh_block(int current_model) const;

  std::vector<Rank> ranks_;
  std::vector<Task> tasks_;
  std::map<int, Block> blocks_;  // those with units left
  std::map<int, ByCost> fresh_;  // by model: blocks that no rank has run
  ByCost unfinished_;
  double cost_left_ = 0;
};

}  // namespace circuitsweep
