#include <algorithm>

#include "engine/schedule.h"

namespace circuitsweep::engine {
namespace {

// Below this a product's extra pass over its results costs more than it saves.
constexpr int kFewestSums = 8;

void densify_layer(int shared, double share, int out, LayerSchedule& layer) {
  std::vector<Mixture>& inputs = layer.attention.inputs;
  std::size_t terms = 0;
  int slots = 0;
  for (const Mixture& input : inputs) {
    terms += input.last_only ? 0 : input.terms.size();
    for (const kernels::MixTerm& term : input.terms) slots = std::max(slots, term.slot + 1 - shared);
  }
  const std::size_t possible = inputs.size() * slots;
  if (std::min<std::size_t>(inputs.size(), slots) < kFewestSums ||
      static_cast<double>(terms) < share * static_cast<double>(possible))
    return;

  layer.dense = {std::vector<float>(possible), slots, out};
  for (int index = 0; index < std::ssize(inputs); ++index) {
    std::erase_if(inputs[index].terms, [&](const kernels::MixTerm& term) {
      if (term.slot >= shared) layer.dense.weights[index * slots + term.slot - shared] += term.sign;
      return term.slot >= shared;
    });
    inputs[index].terms.push_back({out + index});
  }
}

}  // namespace

void densify(const Architecture& model, double share, Schedule& schedule) {
  if (model.post_norms) return;  // their terms have a weight for each row
  const int shared = shared_slots(model);
  const int own = schedule.slots;
  for (LayerSchedule& layer : schedule.layers) {
    densify_layer(shared, share, shared + own, layer);
    if (layer.dense.weights.empty()) continue;
    schedule.slots = std::max(schedule.slots, own + static_cast<int>(layer.attention.inputs.size()));
    schedule.dense_slots = std::max(schedule.dense_slots, layer.dense.slots);
  }
}

}  // namespace circuitsweep::engine
