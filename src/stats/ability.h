#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "circuitsweep/metric.h"
#include "stats/bootstrap.h"

// Whether a model does a task at all, which no verdict on a circuit can do without.
namespace circuitsweep {

// A verdict needs this many distinct pairs. With fewer, an interval is too uncertain to decide anything.
inline constexpr std::size_t kFewestPairs = 20;

// The mean metric of a model that guesses. It means nothing for a metric with Chance::None.
double chance_of(Metric metric, std::span<const Pair* const> pairs);

// What is set against chance: a run's mean metric or, if the corrupted prompts stand for chance, its lead
// over theirs. The functions below take such values.
Resampled against_chance(const Resampled& run, const Resampled& corrupt, Metric metric);

// Whether the whole interval of a mean metric is above `chance`. Empty if the metric has no chance level, or
// the mean is NaN.
std::optional<bool> is_above_chance(const Estimate& mean, Metric metric, double chance);

// Whether the model does the task, by the clean run's mean metric. With too few pairs, a mean that is above
// chance but not clearly so leaves that open.
std::optional<bool> is_capable(const Estimate& clean, Metric metric, double chance,
                               std::size_t distinct_pairs);

// What is known of a model on the evaluated rows, whatever the circuit.
struct TaskFindings {
  std::optional<bool> capable;                // whether it does the task
  std::optional<std::size_t> distinct_pairs;  // of the seed with the fewest; empty if they were not counted
};

// `clean` is the clean run's mean metric under each seed, and `witnessed` is from capable_by. The model does
// not do the task if either of them says so.
TaskFindings task_findings(std::span<const Resampled> clean, Metric metric, double chance,
                           std::optional<bool> witnessed = {});

// A measure of the model that stands in where a cell's own metric cannot show whether it does the task. That
// is so under `kl`, and on rows that were kept because the model gets them right.
struct Witness {
  Metric metric = Metric::Accuracy;
  double chance = 0;
  Resampled clean;
};
using Witnesses = std::vector<Witness>;

// Whether the model does the task by any of several measures. Empty unless one says yes, or all say no.
std::optional<bool> any_capable(std::span<const std::optional<bool>> answers);

// The same for witnesses. Every seed has the same ones, in the same order.
std::optional<bool> capable_by(std::span<const Witnesses> seeds);

}  // namespace circuitsweep
