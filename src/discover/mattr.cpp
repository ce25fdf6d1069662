// Matryoshka attribution (Arora et al.): one score for each member, trained so that the soft top k of them
// maximises the metric for a random k.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "discover/mask_methods.h"
#include "discover/mask_training.h"
#include "kernels/portable/scalar.h"

namespace circuitsweep::discover {
namespace {

constexpr double kMattrTemperature = 0.5;

// sigmoid((score - threshold) / temperature), with the threshold at which these add up to `count`.
std::vector<float> soft_top(const std::vector<double>& scores, double count) {
  constexpr int kHalvings = 30;
  constexpr double kMargin = 10 * kMattrTemperature;
  std::vector<float> weights(scores.size());
  const auto weigh = [&](double threshold) {
    std::ranges::transform(scores, weights.begin(), [&](double score) {
      return kernels::sigmoid(static_cast<float>((score - threshold) / kMattrTemperature));
    });
    return std::reduce(weights.begin(), weights.end(), 0.0);
  };
  double low = std::ranges::min(scores) - kMargin;
  double high = std::ranges::max(scores) + kMargin;
  for (int halving = 0; halving < kHalvings; ++halving) {
    const double middle = std::midpoint(low, high);
    (weigh(middle) > count ? low : high) = middle;
  }
  weigh(std::midpoint(low, high));
  // Far smaller weights change nothing, and would make the products slow with subnormal numbers.
  std::ranges::replace_if(weights, [](float weight) { return weight < 1e-12F; }, 0);
  return weights;
}

class Mattr final : public MaskTraining {
 public:
  explicit Mattr(const TrainingInputs& inputs) : MaskTraining(inputs, /*extra_parameters=*/0) {}

 private:
  std::vector<double> gradient(const Microbatch& microbatch) const override {
    const double count =
        1 + random_stream(settings().seed, {step()}).uniform() * static_cast<double>(members().size() - 1);
    const MemberMask mask = members().whole_mask(soft_top(parameters(), count));
    const MaskedRun run = members().run(microbatch.engine, microbatch.reference, mask, settings().metric);

    // The threshold moves to keep the weights' sum, so a score's gradient is relative to a weighted mean.
    std::vector<double> gradients = summed_gradients(run);
    const std::vector slopes(std::from_range,
                             mask.weights | std::views::transform([](double m) { return m * (1 - m); }));
    const double total_slope = std::reduce(slopes.begin(), slopes.end());
    const double mean =
        total_slope > 0
            ? std::transform_reduce(slopes.begin(), slopes.end(), gradients.begin(), 0.0) / total_slope
            : 0;
    const double scale = -1 / (kMattrTemperature * static_cast<double>(run.values.size()));
    for (const auto [gradient, slope] : std::views::zip(gradients, slopes))
      gradient = scale * slope * (gradient - mean);
    return gradients;
  }

  void update(std::vector<double> gradient) override {
    adam().descend(gradient, {.number = step(), .rate = settings().rate});
  }
};

}  // namespace

std::unique_ptr<Training> make_mattr(const TrainingInputs& inputs) { return std::make_unique<Mattr>(inputs); }

}  // namespace circuitsweep::discover
