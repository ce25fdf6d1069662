#pragma once

// A differentiable choice of the best members, which `fit` and `mattr` both train.

#include <span>
#include <vector>

namespace circuitsweep::discover {

// Each weight is sigmoid((score - threshold) / temperature), and the threshold makes them add up to `count`.
struct SoftTop {
  SoftTop(std::span<const double> scores, double count, double temperature);

  double threshold = 0;
  std::vector<float> weights;
};

// The threshold moves to keep the weights' sum, so a member can only gain what others lose. This takes from
// the weights' gradients their mean, in which each counts by how fast its weight changes with its score.
void centre_gradients(std::span<double> gradients, std::span<const double> slopes);

}  // namespace circuitsweep::discover
