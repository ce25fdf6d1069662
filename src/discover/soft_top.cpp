#include "discover/soft_top.h"

#include <algorithm>
#include <numeric>

#include "kernels/portable/scalar.h"

namespace circuitsweep::discover {

SoftTop::SoftTop(std::span<const double> scores, double count, double temperature) : weights(scores.size()) {
  constexpr int kHalvings = 30;
  const auto weigh = [&](double at) {
    std::ranges::transform(scores, weights.begin(), [&](double score) {
      return kernels::sigmoid(static_cast<float>((score - at) / temperature));
    });
    return std::reduce(weights.begin(), weights.end(), 0.0);
  };
  double low = std::ranges::min(scores) - 10 * temperature;
  double high = std::ranges::max(scores) + 10 * temperature;
  for (int halving = 0; halving < kHalvings; ++halving) {
    const double middle = std::midpoint(low, high);
    (weigh(middle) > count ? low : high) = middle;
  }
  threshold = std::midpoint(low, high);
  weigh(threshold);
  // Far smaller weights change nothing, and would make the products slow with subnormal numbers.
  std::ranges::replace_if(weights, [](float weight) { return weight < 1e-12F; }, 0);
}

void centre_gradients(std::span<double> gradients, std::span<const double> slopes) {
  const double total_slope = std::reduce(slopes.begin(), slopes.end());
  if (total_slope == 0) return;
  const double mean =
      std::transform_reduce(slopes.begin(), slopes.end(), gradients.begin(), 0.0) / total_slope;
  for (double& gradient : gradients) gradient -= mean;
}

}  // namespace circuitsweep::discover
