#pragma once

#include <optional>
#include <span>
#include <vector>

#include "stats/bootstrap.h"

namespace circuitsweep {

using BySeed = std::vector<Resampled>;  // one statistic under each seed

// The mean of a - b. Seed by seed, both were measured on the same rows.
Estimate paired_difference(const BySeed& a, const BySeed& b);

struct RandomBaseline {
  double mean = 0;  // this and the next two are of the random circuits' means over the seeds
  std::optional<double> sd;
  double max = 0;
  Estimate gap;        // the circuit less `mean`
  double p_value = 1;  // of a permutation test, so never below 1 / (1 + draws)
};

// `random` holds one score for each draw; there is at least one.
RandomBaseline against_random(const BySeed& circuit, std::span<const BySeed> random);

struct Transfer {
  Estimate drop;         // home - away
  Estimate specificity;  // home / |away|
};

// The rows may differ. Both are resampled over the same seeds, since a seed finds one circuit for both.
Transfer transfer(BySeed home, BySeed away);

}  // namespace circuitsweep
