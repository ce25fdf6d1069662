#include "discover/mask_training.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>
#include <stdexcept>

#include "circuitsweep/error.h"

namespace circuitsweep::discover {
namespace {

// A step's sum is the mean of its microbatches' gradients, in whole numbers of this quantum. A gradient is
// clipped at the limit, which keeps the sum within 64 bits.
constexpr double kGradientQuantum = 0x1p-44;
constexpr double kGradientLimit = 0x1p18;

}  // namespace

MaskTraining::MaskTraining(const TrainingInputs& inputs, std::size_t extra_parameters)
    : settings_(inputs.settings),
      members_(Graph::of(inputs.model), settings_.level),
      microbatches_(inputs),
      adam_(members_.size() + extra_parameters) {}

void MaskTraining::add_microbatch(int microbatch, Engine& engine, std::span<std::int64_t> sum) {
  const std::int64_t turn = microbatches_.turn(step_, microbatch);
  const std::vector<double> values = gradient({.index = microbatch,
                                               .turn = turn,
                                               .engine = engine,
                                               .reference = microbatches_.reference(turn, engine)});
  const double quanta = 1 / (kGradientQuantum * microbatches());
  for (const auto [total, value] : std::views::zip(sum, values)) {
    if (!std::isfinite(value)) throw NumericError("a training's gradient is not a finite number");
    total += static_cast<std::int64_t>(std::clamp(value, -kGradientLimit, kGradientLimit) * quanta);
  }
}

void MaskTraining::advance(std::span<const std::int64_t> sum) {
  const auto to_gradient = [](std::int64_t total) { return static_cast<double>(total) * kGradientQuantum; };
  update({std::from_range, sum | std::views::transform(to_gradient)});
  ++step_;
}

// The step's number, and then the bits of Adam's three vectors.
std::vector<std::int64_t> MaskTraining::checkpoint() const {
  std::vector<std::int64_t> words{step_};
  for (const std::vector<double>* part : {&adam_.values, &adam_.means, &adam_.squares})
    words.append_range(
        *part | std::views::transform([](double value) { return std::bit_cast<std::int64_t>(value); }));
  return words;
}

void MaskTraining::restore(std::span<const std::int64_t> checkpoint) {
  if (checkpoint.size() != 1 + 3 * sum_size() || checkpoint.front() < 0 ||
      checkpoint.front() > settings_.steps)
    throw std::runtime_error("the checkpoint is of another training");
  auto word = checkpoint.begin();
  step_ = static_cast<int>(*word++);
  for (std::vector<double>* part : {&adam_.values, &adam_.means, &adam_.squares})
    std::ranges::generate(*part, [&] { return std::bit_cast<double>(*word++); });
}

std::vector<double> MaskTraining::member_values() const {
  return {std::from_range, adam_.values | std::views::take(members_.size())};
}

}  // namespace circuitsweep::discover
