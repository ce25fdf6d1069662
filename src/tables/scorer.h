#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "results/progress.h"
#include "results/results.h"
#include "schedule/estimate.h"
#include "stats/comparison.h"
#include "stats/faithfulness.h"

namespace circuitsweep {

inline constexpr std::string_view kFailedStatus = "failed: ";  // how the status of a failure starts

// A cell's five runs, resampled.
struct ScoredCell {
  std::optional<Terms> terms;  // none where the cell has no circuit or failed
  std::string status;          // why not
  std::size_t examples = 0;
  std::size_t dropped = 0;
  std::size_t nodes = 0;
  std::size_t edges = 0;
  std::size_t incorrect = 0;
  std::size_t shared_rows = 0;
  std::size_t count = 0;
  double chance = 0;  // the metric of a model that guesses
};

// The areas under one family's curves, under one intervention and metric.
struct Areas {
  std::vector<bool> scored;  // by seed: whether it has a curve, with a score at every size
  BySeed cpr;                // of those seeds
  BySeed cmd;

  bool complete() const { return cpr.size() == scored.size(); }
};

// Turns stored values into cells. Only recently used resamples stay in memory.
class Scorer {
 public:
  Scorer(const Plan& plan, Results& results, Failures failures);

  bool is_settled(const Cell& cell) const;   // stored, or failed
  bool is_measured(const Cell& cell) const;  // it has a circuit, and did not fail
  ScoredCell score(const Cell& cell);

  // The score of the cell's own trial or of one of its extras, where there is one.
  std::optional<Resampled> score_of(const Cell& cell, int trial);
  BySeed scores(const CellFamily& family, int size, int variant);  // empty where any seed has none
  Areas areas(const CellFamily& family, int variant);

  const Results& results() const { return results_; }

 private:
  const std::string* failure(const Cell& cell) const;
  const Bootstrap& bootstrap(int sample);
  Resampled resample(const Cell& cell, int trial);
  const Resampled& held_mean(const Cell& cell, int trial);  // valid until the next call
  Terms terms(const Cell& cell, int trial);
  std::vector<ScoredSize> curve(const CellFamily& family, int seed,
                                int variant);  // empty where a size has no score

  const Plan& plan_;
  Results& results_;
  Failures failures_;
  Lru<Bootstrap> bootstraps_{kHeldResampleBytes};
  Lru<Resampled> means_{kHeldResampleBytes};
  Lru<Areas> areas_{kHeldResampleBytes};
  std::map<std::pair<int, int>, std::size_t> shared_rows_;  // by the two samples
};

}  // namespace circuitsweep
