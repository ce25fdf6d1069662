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
#include "tables/summary.h"

namespace circuitsweep {

CellLabels labels_of(const Plan& plan, const Cell& cell);

// The areas under the curves of one series and variant. A seed has a curve if it has a score at every size.
struct Areas {
  std::vector<bool> has_curve;  // by seed
  BySeed cpr;                   // of the seeds that have a curve
  BySeed cmd;

  bool complete() const { return cpr.size() == has_curve.size(); }
};

// Turns the stored values of a plan's trials into scores with resamples. Only the resamples that were used
// recently stay in memory.
class Scorer {
 public:
  Scorer(const Plan& plan, Results& results, Failures failures);

  bool is_settled(const Cell& cell) const;   // whether its results are stored, or it has failed
  bool is_measured(const Cell& cell) const;  // whether it has a circuit, and has not failed
  ScoredCell score(const Cell& cell);

  // The score of the cell's circuit or of one of its extra trials. It is empty if the cell has no score.
  std::optional<Resampled> score_of(const Cell& cell, int trial);
  BySeed scores(const CellFamily& series, int size, int variant);  // empty if any seed has no score
  Areas areas(const CellFamily& series, int variant);

  const Results& results() const { return results_; }

 private:
  const std::string* failure(const Cell& cell) const;  // null if the cell has not failed
  const Bootstrap& bootstrap(int sample);
  Resampled resample(const Cell& cell, int trial);
  const Resampled& held_mean(const Cell& cell, int trial);  // valid until the next call
  Terms terms(const Cell& cell, int trial);
  std::vector<ScoredSize> curve(const CellFamily& series, int seed, int variant);

  const Plan& plan_;
  Results& results_;
  Failures failures_;
  Lru<Bootstrap> bootstraps_{kHeldResampleBytes};
  Lru<Resampled> means_{kHeldResampleBytes};
  Lru<Areas> areas_{kHeldResampleBytes};
  std::map<std::pair<int, int>, std::size_t> shared_rows_;  // by discovery sample and evaluated sample
};

}  // namespace circuitsweep
