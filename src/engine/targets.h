#pragma once

// Where a block's metrics are read. Most metrics read each pair once, after its prompts. A metric of whole
// answers reads it once for each distinct start of an answer. The engine runs every target as a prompt of its
// own, and packing gives the tokens that those prompts have in common one row.

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "circuitsweep/metric.h"
#include "circuitsweep/pair.h"

namespace circuitsweep::engine {

// Whether the traits of one of the metrics pass a test, such as &MetricTraits::needs_vocabulary.
bool any_metric(std::span<const Metric> metrics, auto test) {
  return std::ranges::any_of(metrics, test, [](Metric metric) { return traits(metric); });
}

// What partners() gives for each of a pair's prompts. Finding them can take long, so a pair's targets share
// them.
struct PairPartners {
  std::vector<int> clean;
  std::vector<int> corrupted;
};

// A pair's written prompts, both continued by the first tokens of an answer.
struct Target {
  const Pair* pair = nullptr;
  std::vector<Token> continuation;
  // A branch is a target followed by targets that are starts of it. A backward pass may share rows only
  // within a branch, because there the first target's prompt holds every token that attends to a row.
  bool starts_branch = true;
  std::shared_ptr<const PairPartners> pair_partners;  // null if the prompts are equally long

  int length(Side side) const { return pair->written_length(side) + static_cast<int>(continuation.size()); }
  Token token(Side side, int position) const;
  // Whether these are the pair's own prompts, after which the metrics of one token are read.
  bool is_own() const { return std::ssize(continuation) == pair->answers.shared; }
  // As base/partners.h gives these two.
  int partner(Side side, int position) const;
  std::optional<Span> named_span(const std::string& name, Side side) const;
};

// The targets of each pair in turn. They point into `block`.
std::vector<Target> targets_of(std::span<const Pair> block, std::span<const Metric> metrics = {});

std::size_t count_targets(const Pair& pair, std::span<const Metric> metrics);

// Whether `metrics` give some pair more than its own target.
bool continues_prompts(std::span<const Pair> block, std::span<const Metric> metrics);

// The answers that `metrics` read whole, the longest first. It is empty if the pair's answers are single
// tokens.
std::vector<std::vector<Token>> answers_read(const Pair& pair, std::span<const Metric> metrics);

// Pair::answers or, if that is empty, the pair's single tokens as answers.
WholeAnswers whole_answers(const Pair& pair);

// The first position at which the two written prompts differ, and at most the last position of either.
int first_difference(const Pair& pair);

}  // namespace circuitsweep::engine
