#include "discover/microbatches.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "circuitsweep/error.h"
#include "engine/packing.h"
#include "engine/tuning.h"

namespace circuitsweep::discover {
namespace {

constexpr std::size_t kHeldReferenceBytes = std::size_t{3} << 30;
constexpr std::int64_t kDealing = -1;  // these two name random streams
constexpr std::int64_t kEpoch = -2;

// For each edge or neuron of its mask, a training has Adam's three numbers and their checkpoint, a step's sum
// and gradients, and the lists that describe the step's mask. Those are about twenty words.
constexpr std::size_t kStateBytesPerWeight = 160;

// The most microbatches that each have enough rows for efficient products, and two at least, so that a second
// rank can help. A number that divides the batch is preferred, since it gives every step exactly `batch`
// pairs.
int microbatches_in_step(const TrainingInputs& inputs, int batch) {
  std::int64_t rows = 0;
  for (const Pair& pair : inputs.pairs)
    rows += std::max<std::int64_t>(std::ssize(pair.clean) - engine::first_difference(pair), 1);
  const std::int64_t fewest_pairs = std::max<std::int64_t>(
      engine::tuning_for(inputs.device, inputs.model).microbatch_rows * std::ssize(inputs.pairs) / rows, 1);
  const int most = std::max(static_cast<int>(batch / fewest_pairs), std::min(batch, 2));
  for (int microbatches = most; 2 * microbatches > most; --microbatches) {
    if (batch % microbatches == 0) return microbatches;
  }
  return most;
}

}  // namespace

Random random_stream(std::uint64_t seed, std::initializer_list<std::int64_t> indices) {
  Random random(seed);
  for (const std::int64_t index : indices) random = Random(random.next() ^ static_cast<std::uint64_t>(index));
  return Random(random.next());
}

double draw_logistic(Random& random) {
  const double u = std::lerp(1e-6, 1 - 1e-6, random.uniform());
  return std::log(u / (1 - u));
}

Microbatches::Microbatches(const TrainingInputs& inputs)
    : settings_(inputs.settings),
      metric_(settings_.method == TrainingSettings::Method::EdgePruning ? Metric::Kl : settings_.metric),
      graph_(Graph::of(inputs.model)) {
  const auto batch =
      static_cast<int>(std::min<std::int64_t>(inputs.settings.batch, std::ssize(inputs.pairs)));
  if (batch < 1) throw InputError("a training step needs at least one pair");
  per_step_ = microbatches_in_step(inputs, batch);
  groups_.resize((inputs.pairs.size() * per_step_ + batch - 1) / batch);

  std::vector<Pair> shuffled = inputs.pairs;
  random_stream(settings_.seed, {kDealing}).shuffle(shuffled);
  for (const auto [index, pair] : std::views::enumerate(shuffled))
    groups_[index % std::ssize(groups_)].pairs.push_back(std::move(pair));
  std::size_t bytes = 0;
  for (Group& group : groups_) {
    group.cost = block_cost(inputs.model, inputs.device, group.pairs, {&metric_, 1});
    bytes += group.cost.reference_bytes;
    group.is_held = bytes <= kHeldReferenceBytes;
  }
}

Reference Microbatches::reference(std::int64_t turn, Engine& engine) {
  std::vector order(std::from_range, std::views::iota(0UZ, groups_.size()));
  random_stream(settings_.seed, {kEpoch, turn / std::ssize(order)}).shuffle(order);
  Group& group = groups_[order[turn % std::ssize(order)]];
  if (!group.is_held) return engine.run_reference(group.pairs);
  if (!group.reference) group.reference = engine.run_reference(group.pairs);
  return group.reference;
}

TrainingCost Microbatches::cost(double density) const {
  const bool of_neurons = settings_.level == Level::Neuron;
  const double turns =
      static_cast<double>(settings_.steps) * per_step_ / static_cast<double>(groups_.size());  // of a group
  TrainingCost total{.bytes = kStateBytesPerWeight * (of_neurons ? graph_.neurons() : graph_.edges()),
                     .microbatches = per_step_};
  std::size_t working_bytes = 0;
  for (const Group& group : groups_) {
    const BlockCost& cost = group.cost;
    const double run =
        density * (2 * cost.patching_flops.forward + (of_neurons ? 0 : 3 * cost.patching_flops.scores));
    total.flops += turns * (run + 3 * cost.readout_flops(metric_)) +
                   cost.reference_flops * (group.is_held ? std::min(turns, 1.0) : turns);
    total.bytes += group.is_held ? cost.reference_bytes : 0;
    working_bytes =
        std::max(working_bytes, (of_neurons ? cost.neuron_bytes : cost.masked_bytes) +
                                    2 * cost.vocabulary_bytes + (group.is_held ? 0 : cost.reference_bytes));
  }
  total.bytes += working_bytes;
  return total;
}

}  // namespace circuitsweep::discover
