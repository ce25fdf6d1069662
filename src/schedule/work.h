#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cluster/scheduler.h"
#include "results/results.h"

// What is left of a plan, cut into work units and into rounds that bound a rank's memory.
namespace circuitsweep {

// Trials of one condition that are evaluated together and stored in one file.
struct Batch {
  std::string key;
  int condition = 0;
  std::vector<int> trials;
  double passes = 0;  // about how many runs of the whole model they cost
};

// A table of whole numbers that is the sum of its units' shares, in any order: attribution scores, means, or
// a batch's values, to each of which only one unit adds.
struct Sum {
  enum class Kind { Scores, Means, Values };

  Kind kind = Kind::Scores;
  int source = 0;  // into the plan's scores or means, or the work's batches

  auto operator<=>(const Sum&) const = default;
};

struct SumLayout {
  std::string key;
  std::vector<int> samples;  // each of their blocks makes a unit
  std::size_t rows = 0;
  std::size_t width = 0;

  std::size_t bytes() const { return rows * width * sizeof(std::int64_t); }
};

// One block's share of one sum. Under `exact` it covers only some members.
struct Unit {
  Sum sum;
  const Sample::Piece* piece = nullptr;
  int ordinal = 0;  // among the sum's units
  double flops = 0;
  std::size_t first_member = 0;
};

// The sums that a rank holds at once. Means and scores come first, then the values that need them.
struct Round {
  std::set<Sum> sums;
  std::set<int> models;
};

// Neither the ranks nor these limits have any effect on a result.
struct RoundLimits {
  int ranks = 1;
  std::uint64_t node_memory = 0;
  int node_ranks = 1;
  std::size_t round_bytes = std::size_t{256} << 20;  // of its sums
  std::size_t round_units = 2048;                    // each leaves a file until the round is over
  bool on_gpu = false;                               // the memory is a GPU's, which holds its own weights
};

// CUDA and its libraries take some of the memory.
inline RoundLimits gpu_limits(int ranks, const Gpu& gpu) {
  return {.ranks = ranks,
          .node_memory = gpu.memory - std::min<std::size_t>(gpu.memory, 1'500'000'000),
          .on_gpu = true};
}

struct Backlog {
  std::vector<int> trials;
  std::vector<int> scores;
};
// What the cells that are `wanted` still lack.
Backlog find_backlog(const Plan& plan, const Results& results, const std::vector<bool>& wanted,
                     Horizon horizon = Horizon::Next);

class Work {
 public:
  Work(const Plan& plan, const Backlog& backlog, const RoundLimits& limits);

  const std::vector<Round>& rounds() const { return rounds_; }
  const Batch& batch(Sum sum) const { return batches_[sum.source]; }
  SumLayout layout(Sum sum) const;
  std::vector<Unit> units(Sum sum) const;
  std::set<Sum> needs(const Batch& batch) const;
  Attribution attribution(const Unit& unit) const;  // of a unit of scores

  Task task(const Unit& unit) const;

  // Every rank holds a round's sums, so many large means would leave many ranks few units a round. Then a
  // rank works out by itself the means that its unit of values needs. These are those, or kNone.
  int own_means(Sum sum) const;

  // The units of a round, but for those of sums that are stored or that an earlier round makes.
  std::vector<Unit> new_units(std::size_t round) const;
  // The last round that needs a sum.
  std::size_t last_round(Sum sum) const { return spans_.at(sum).second; }

 private:
  void add_batches(const Backlog& backlog);
  void add_rounds(const RoundLimits& limits);
  bool means_starve_ranks(const RoundLimits& limits) const;
  void add_scores(int source, std::set<Sum>& sums) const;
  double flops(const Unit& unit) const;

  const Plan& plan_;
  std::vector<Batch> batches_;
  std::set<int> missing_scores_;
  bool shares_means_ = true;
  std::vector<Round> rounds_;
  std::map<Sum, std::pair<std::size_t, std::size_t>> spans_;  // the first and last round of each
};

std::size_t weight_bytes(const Plan& plan, int model);

}  // namespace circuitsweep
