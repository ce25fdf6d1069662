#include "stats/comparison.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/hash.h"

namespace circuitsweep {

Estimate paired_difference(const BySeed& a, const BySeed& b) {
  BySeed differences;
  for (std::size_t seed = 0; seed < a.size(); ++seed)
    differences.push_back(combine(a[seed], b[seed], std::minus<>()));
  return estimate(mean_over_seeds(differences));
}

RandomBaseline against_random(const BySeed& circuit, std::span<const BySeed> random) {
  BySeed typical;
  for (std::size_t seed = 0; seed < circuit.size(); ++seed) {
    std::vector<Resampled> draws;
    for (const BySeed& draw : random) draws.push_back(draw[seed]);
    // The random circuits were measured on the same rows, so they can be resampled as if they were seeds.
    typical.push_back(mean_over_seeds(draws));
    typical.back().rows = circuit[seed].rows;
  }
  std::vector<double> means;
  for (const BySeed& draw : random) means.push_back(mean_value(draw));
  const double score = mean_value(circuit);
  const auto as_high = std::ranges::count_if(means, [&](double mean) { return mean >= score; });
  return {.mean = mean_value(typical),
          .sd = standard_deviation(means),
          .max = std::ranges::max(means),
          .gap = paired_difference(circuit, typical),
          .p_value = static_cast<double>(1 + as_high) / static_cast<double>(1 + means.size())};
}

Transfer transfer(BySeed home, BySeed away) {
  for (std::size_t seed = 0; seed < home.size(); ++seed) {
    home[seed].rows = away[seed].rows = Hasher().add(home[seed].rows).add(away[seed].rows).seed();
  }
  const auto ratio = [](double on_task, double off_task) { return on_task / std::abs(off_task); };
  return {paired_difference(home, away),
          estimate(combine(mean_over_seeds(home), mean_over_seeds(away), ratio))};
}

}  // namespace circuitsweep
