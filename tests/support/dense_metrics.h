#pragma once

// The dense check's metrics. Every answer has a run of its own.

#include "support/dense_transformer.h"

namespace circuitsweep::testing::dense {

// A pair's prompts, each followed by the same tokens of an answer.
struct Prompts {
  const Pair* pair = nullptr;
  std::vector<Token> appended;

  std::vector<Token> tokens(Side side) const;
  // For each token on `side`, the position of its partner in the other prompt.
  Tensor partners(Side side) const;
};

// The part of a pair's metric that one run gives. `top1` is the greatest of its terms, and every other metric
// is their sum.
struct Term {
  Metric metric;
  Prompts prompts;
  std::vector<Token> answer;  // if the metric reads whole answers
  double weight = 1;

  Tensor value(const Tensor& logits, const Tensor& clean_logits) const;
};
std::vector<Term> terms_of(Metric metric, const Pair& pair);

// The metrics of `count` experiments. `run` gives each experiment's logits on these prompts.
std::vector<DenseValues> tabulate(const Transformer& net, std::span<const Pair> pairs,
                                  std::span<const Metric> metrics, std::size_t count,
                                  const std::function<std::vector<Tensor>(const Prompts&)>& run);

}  // namespace circuitsweep::testing::dense
