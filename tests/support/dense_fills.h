#pragma once

#include <string>

#include "support/dense_metrics.h"

namespace circuitsweep::testing::dense {

// What fixed edges and fixed neurons carry under one fill.
class FixedValues {
 public:
  FixedValues(const Transformer& net, Fill fill, std::span<const Pair> evaluated, const DenseMeans& means);

  Side running_side() const { return fill_ == Fill::Clean ? Side::Corrupted : Side::Clean; }
  Run of(const Prompts& prompts) const;  // at each token of the running prompt; it has no logits

 private:
  int offset(const Pair& pair, Side side, int token) const;
  Tensor mean_at(const Pair& pair, int token) const;

  const Transformer* net_;
  Fill fill_;
  bool align_end_;
  // By group and offset: each averaged token's outputs and then its neurons, as one vector.
  std::map<std::string, std::map<int, std::vector<Tensor>>> samples_;
};

}  // namespace circuitsweep::testing::dense
