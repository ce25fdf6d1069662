#pragma once

// What a metric reads at each target, and how the targets' values make up a pair's.

#include <cstdint>
#include <span>
#include <vector>

#include "engine/targets.h"
#include "kernels/portable/metric.h"

namespace circuitsweep::engine {

// The tokens that one metric reads, for every target in turn.
struct AnswerLists {
  // Throws InputError if a pair lacks answers that the metric needs.
  AnswerLists(std::span<const Target> targets, Metric metric);

  std::vector<std::int32_t> starts{0};   // [targets + 1]
  std::vector<kernels::Answer> answers;  // as columns of the whole vocabulary
  std::vector<float> total_weights;      // by target
  // Whether every logit is read. `logprob_diff` reads only the answers' logits if all the normalisers cancel,
  // as they do for answers of one token.
  bool needs_vocabulary;
};

// A pair's metric, from the values that kernels::Measure gave for its targets.
double pair_value(Metric metric, std::span<const Target> targets, std::span<const double> values);

}  // namespace circuitsweep::engine
