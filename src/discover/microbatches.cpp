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

// For each edge, a training has Adam's three numbers and their checkpoint, a step's sum and gradients, and
// the lists that describe the step's mask. Those are about twenty words.
constexpr std::size_t kStateBytesPerEdge = 160;

// The most microbatches that each have enough rows for efficient products, and two at least, so that a second
// rank can help. A number that divides the batch is preferred, since it gives every step exactly `batch`
// pairs.
int microbatches_in_step(const TrainingInputs& inputs, int batch) {
  std::int64_t rows = 0;
  for (const Pair& pair : inputs.pairs) rows += std::ssize(pair.clean) - engine::first_difference(pair);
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
    : seed_(inputs.settings.seed), edges_(Graph::of(inputs.model).edges()) {
  const auto batch =
      static_cast<int>(std::min<std::int64_t>(inputs.settings.batch, std::ssize(inputs.pairs)));
  if (batch < 1) throw InputError("a training step needs at least one pair");
  per_step_ = microbatches_in_step(inputs, batch);
  groups_.resize((inputs.pairs.size() * per_step_ + batch - 1) / batch);

  std::vector<Pair> shuffled = inputs.pairs;
  random_stream(seed_, {kDealing}).shuffle(shuffled);
  for (const auto [index, pair] : std::views::enumerate(shuffled))
    groups_[index % std::ssize(groups_)].pairs.push_back(std::move(pair));
  std::size_t bytes = 0;
  for (Group& group : groups_) {
    group.cost = block_cost(inputs.model, inputs.device, group.pairs);
    bytes += group.cost.reference_bytes;
    group.is_held = bytes <= kHeldReferenceBytes;
  }
}

Reference Microbatches::reference(int step, int microbatch, Engine& engine) {
  const std::int64_t turn = std::int64_t{step} * per_step_ + microbatch;
  std::vector order(std::from_range, std::views::iota(0UZ, groups_.size()));
  random_stream(seed_, {kEpoch, turn / std::ssize(order)}).shuffle(order);
  Group& group = groups_[order[turn % std::ssize(order)]];
  if (!group.is_held) return engine.run_reference(group.pairs);
  if (!group.reference) group.reference = engine.run_reference(group.pairs);
  return group.reference;
}

TrainingCost Microbatches::cost(int steps, Metric metric, double density) const {
  const double turns =
      static_cast<double>(steps) * per_step_ / static_cast<double>(groups_.size());  // of a group
  TrainingCost total{.bytes = kStateBytesPerEdge * edges_, .microbatches = per_step_};
  std::size_t working_bytes = 0;
  for (const Group& group : groups_) {
    const BlockCost& cost = group.cost;
    const double run = density * (2 * cost.patching_flops.forward + 3 * cost.patching_flops.scores);
    total.flops += turns * (run + 3 * cost.readout_flops(metric)) +
                   cost.reference_flops * (group.is_held ? std::min(turns, 1.0) : turns);
    total.bytes += group.is_held ? cost.reference_bytes : 0;
    working_bytes = std::max(working_bytes, cost.masked_bytes + 2 * cost.vocabulary_bytes +
                                                (group.is_held ? 0 : cost.reference_bytes));
  }
  total.bytes += working_bytes;
  return total;
}

}  // namespace circuitsweep::discover
