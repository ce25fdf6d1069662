#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

namespace circuitsweep::discover {

// Parameters, and the moments of their gradients by which Adam descends.
struct Adam {
  explicit Adam(std::size_t size, double start = 0) : values(size, start), means(size), squares(size) {}

  struct Step {
    int number = 0;  // from 0
    double rate = 0;
    double weight_decay = 0;  // as in AdamW
    double mean_decay = 0.9;  // these two are PyTorch's defaults
    double square_decay = 0.999;
  };

  // Parameters past the end of `gradient` stay as they are.
  void descend(std::span<const double> gradient, Step step) {
    constexpr double kEpsilon = 1e-8;
    const double mean_scale = 1 / (1 - std::pow(step.mean_decay, step.number + 1));
    const double square_scale = 1 / (1 - std::pow(step.square_decay, step.number + 1));
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      means[i] = step.mean_decay * means[i] + (1 - step.mean_decay) * gradient[i];
      squares[i] = step.square_decay * squares[i] + (1 - step.square_decay) * gradient[i] * gradient[i];
      const double direction = means[i] * mean_scale / (std::sqrt(squares[i] * square_scale) + kEpsilon);
      values[i] -= step.rate * (direction + step.weight_decay * values[i]);
    }
  }

  void forget() {
    std::ranges::fill(means, 0);
    std::ranges::fill(squares, 0);
  }

  std::vector<double> values;
  std::vector<double> means;
  std::vector<double> squares;
};

}  // namespace circuitsweep::discover
