#pragma once

#include <optional>
#include <span>
#include <vector>

#include "stats/bootstrap.h"

namespace circuitsweep {

using BySeed = std::vector<Resampled>;  // one statistic under each seed

// The mean of a - b over the seeds. Under each seed, both must have been measured on the same rows.
Estimate paired_difference(const BySeed& a, const BySeed& b);

// `mean`, `sd` and `max` are taken over the random circuits, each of which has its mean score over the seeds.
struct RandomBaseline {
  double mean = 0;
  std::optional<double> sd;
  double max = 0;
  Estimate gap;        // the circuit's score less `mean`
  double p_value = 1;  // of a permutation test, so never below 1 / (1 + draws)
};

// `random` holds the scores of each random circuit, of which there is at least one.
RandomBaseline against_random(const BySeed& circuit, std::span<const BySeed> random);

struct Transfer {
  Estimate drop;         // home - away
  Estimate specificity;  // home / |away|
};

// The two scores may be of different rows. They use the same resamples of the seeds, because each seed finds
// one circuit that is scored in both places.
Transfer transfer(BySeed home, BySeed away);

}  // namespace circuitsweep
