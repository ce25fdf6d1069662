#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "cluster/devices.h"
#include "cluster/scheduler.h"
#include "results/results.h"
#include "schedule/teams.h"

// What is left of a plan, cut into units of work and grouped into rounds that bound each rank's memory.
namespace circuitsweep {

// What some cells still lack.
struct Backlog {
  Indices<Trial> trials;
  std::set<Index<ScoreSource>> scores;
};
Backlog find_backlog(const Plan& plan, const Results& results, const Indices<Cell>& cells,
                     Stages stages = Stages::Next);

// Trials of one condition that are evaluated together and stored in one file.
struct Batch {
  std::string key;
  Index<Condition> condition;
  Indices<Trial> trials;
  std::optional<Index<SliceGroup>> slices;  // set if the trials are of a map, and then all of this group
  std::vector<double> flops;                // the engine's, by block of the condition's sample
};

// A table of whole numbers to which each block of some samples adds a partial sum, in any order. It holds
// attribution scores, means, or a batch's values. In a batch's table, each block fills only the rows of its
// own examples, so adding merely gathers them. Trained scores are a sum without units, since they are stored
// before the first round.
using Sum = std::variant<Index<ScoreSource>, Index<MeanSource>, Index<Batch>>;

struct SumLayout {
  std::string key;
  Indices<Sample> samples;
  std::size_t rows = 0;
  std::size_t width = 0;

  std::size_t bytes() const { return rows * width * sizeof(std::int64_t); }
};

// The work of computing one block's partial sum.
struct Unit {
  Sum sum;
  int ordinal = 0;  // among the sum's units
  Index<Block> block;
  std::span<const std::size_t> positions;  // of the block's pairs in their sample
  std::size_t first_member = 0;            // `exact` has several units per block, each for some members
  double flops = 0;                        // without the block's reference runs, which serve all its units
};

// The sums that every rank holds at the same time, and the models that their units run.
struct Round {
  std::set<Sum> sums;
  std::set<int> models;
};

// None of these affects a result.
struct RoundLimits {
  int ranks = 1;
  std::uint64_t node_memory = 0;  // bytes
  int node_ranks = 1;
  std::size_t round_bytes = std::size_t{256} << 20;  // of a round's sums
  std::size_t round_units = 2048;                    // each unit leaves a file until its round is over
  bool rounds_may_grow = true;                       // past those two limits, to keep the ranks busy
  // If this is not 0, the "node" is one rank's share of a GPU that so many ranks use. Each rank then has its
  // own copy of the weights.
  int gpu_ranks = 0;

  bool on_gpu() const { return gpu_ranks > 0; }
};

RoundLimits gpu_limits(std::span<const Card> by_rank);

class Work {
 public:
  Work(const Plan& plan, const Backlog& backlog, const RoundLimits& limits);

  const RoundLimits& limits() const { return limits_; }
  const std::vector<TrainingRound>& training_rounds() const { return training_rounds_; }  // these run first
  const std::vector<Round>& rounds() const { return rounds_; }
  std::set<int> models() const;  // of both kinds of round
  std::size_t last_round(Sum sum) const { return needed_in_.at(sum).last; }
  // A round's units, leaving out the sums that are stored or that an earlier round computes.
  std::vector<Unit> new_units(std::size_t round) const;

  const Batch& batch(Index<Batch> index) const { return batches_[index]; }
  SumLayout layout(Sum sum) const;
  std::vector<Unit> units(Sum sum) const;
  std::set<Sum> needs(Sum sum) const;  // the sums that must be complete before its units can run
  std::optional<Attribution> attribution(const Unit& unit) const;  // if the unit computes scores
  WorkItem item(const Unit& unit) const;                           // the unit as the scheduler sees it

  // Every rank holds all of a round's sums, so many large means can leave too few units per round for the
  // ranks. A batch's means are then no sum of the round: each rank computes them locally when it needs them.
  std::optional<Index<MeanSource>> local_means(Sum sum) const;

 private:
  struct RoundRange {
    std::size_t first = 0;
    std::size_t last = 0;
  };

  using BlockPairs = std::map<Index<Block>, std::vector<Pair>>;  // copies, so that each is made once

  void add_batches(Indices<Trial> trials);
  void add_batch(std::span<const Index<Trial>> trials, BlockPairs& pairs);
  double flops(const Unit& unit) const;
  bool means_starve_ranks(const RoundLimits& limits) const;  // this and the next are in rounds.cpp
  void add_rounds(const RoundLimits& limits);

  const Plan& plan_;
  RoundLimits limits_;
  std::set<Index<ScoreSource>> missing_scores_;
  std::vector<TrainingRound> training_rounds_;
  List<Batch> batches_;
  bool means_are_local_ = false;
  std::vector<Round> rounds_;
  std::map<Sum, RoundRange> needed_in_;
};

std::size_t weight_bytes(const Plan& plan, int model);

}  // namespace circuitsweep
