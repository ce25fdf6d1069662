#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace circuitsweep {

// What the scheduler knows of a unit of work.
struct WorkItem {
  int model = 0;
  int block = 0;    // Unique across models. The items of a block share its reference runs.
  double cost = 0;  // In any unit of time.
};

// Decides which item an idle rank takes. It has no clock and sends nothing, so a simulation can drive it.
// In order of preference, a rank gets an item of:
//   1. a block that the rank has run in this phase or the previous phase, the most recent block first;
//   2. a block with more work left than the average per rank, which would otherwise set the finish time;
//   3. the costliest fresh block, meaning that no rank has run it, from the rank's current model if possible;
//   4. the block that has the most work left.
// Within a block, the costliest item goes out first.
class Scheduler {
 public:
  explicit Scheduler(int ranks) : ranks_(ranks) {}

  void start_phase(std::span<const WorkItem> items);
  std::optional<std::size_t> next(int rank);  // An index into the phase's items; empty once all are out.
  // Reserves the block that a rank should get after its current block, so that the rank can read ahead. Other
  // ranks then take that block only when no fresh block is left.
  std::optional<int> reserve_block(int rank);

 private:
  using ByCost = std::set<std::pair<double, int>>;  // (work left, block)
  struct Block {
    double cost = 0;
    std::vector<std::size_t> items;  // cheapest first
  };
  struct Rank {
    int model = -1;
    std::vector<int> blocks;     // The blocks that it has run in this phase, oldest first.
    std::vector<int> returning;  // The blocks that it should go back to, with the next block last.
  };

  std::optional<int> choose_block(Rank& rank);
  std::optional<int> fresh_block(int current_model) const;

  std::vector<Rank> ranks_;
  std::vector<WorkItem> items_;
  std::map<int, Block> blocks_;  // The blocks that have items left.
  std::map<int, ByCost> fresh_;  // For each model, the blocks that no rank has run.
  ByCost unfinished_;
  double cost_left_ = 0;
};

}  // namespace circuitsweep
