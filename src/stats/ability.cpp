#include "stats/ability.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

namespace circuitsweep {

double chance_of(Metric metric, std::span<const Pair* const> pairs) {
  if (traits(metric).chance != Chance::FractionOfAnswers) return 0;
  return mean_of(pairs, [](const Pair* pair) {
    return static_cast<double>(pair->correct.size()) /
           static_cast<double>(pair->correct.size() + pair->incorrect.size());
  });
}

Resampled against_chance(const Resampled& run, const Resampled& corrupt, Metric metric) {
  return traits(metric).chance == Chance::Corrupted ? combine(run, corrupt, std::minus<>()) : run;
}

std::optional<bool> is_above_chance(const Estimate& mean, Metric metric, double chance) {
  if (traits(metric).chance == Chance::None || std::isnan(mean.value)) return std::nullopt;
  return mean.low > chance;
}

std::optional<bool> is_capable(const Estimate& clean, Metric metric, double chance,
                               std::size_t distinct_pairs) {
  const std::optional<bool> clearly = is_above_chance(clean, metric, chance);
  if (clearly == false && clean.value > chance && distinct_pairs < kFewestPairs) return std::nullopt;
  return clearly;
}

TaskFindings task_findings(std::span<const Resampled> clean, Metric metric, double chance,
                           std::optional<bool> witnessed) {
  const auto distinct = [](const Resampled& seed) { return seed.pairs->size(); };
  const std::size_t fewest = std::ranges::min(clean | std::views::transform(distinct));
  const std::optional<bool> own = is_capable(estimate(mean_over_seeds(clean)), metric, chance, fewest);
  return {witnessed == false || traits(metric).chance == Chance::None ? witnessed : own, fewest};
}

std::optional<bool> any_capable(std::span<const std::optional<bool>> answers) {
  if (std::ranges::contains(answers, std::optional(true))) return true;
  if (answers.empty() || std::ranges::contains(answers, std::optional<bool>())) return std::nullopt;
  return false;
}

std::optional<bool> capable_by(std::span<const Witnesses> seeds) {
  std::vector<std::optional<bool>> answers;
  for (std::size_t i = 0; i < seeds.front().size(); ++i) {
    std::vector<Resampled> clean;
    for (const Witnesses& seed : seeds) clean.push_back(seed.at(i).clean);
    const double chance = mean_of(seeds, [i](const Witnesses& seed) { return seed[i].chance; });
    answers.push_back(task_findings(clean, seeds.front()[i].metric, chance).capable);
  }
  return any_capable(answers);
}

}  // namespace circuitsweep
