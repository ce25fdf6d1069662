#include <algorithm>
#include <ranges>

#include "engine/schedule.h"
#include "kernels/portable/kernel.h"

namespace circuitsweep::engine {
namespace {

// With fewer sums or slots than this, a product's extra pass over its results costs more than it saves.
constexpr std::size_t kFewestSums = 8;

// The number of private slots that a product for `sums` would read, if a product is worth it.
std::optional<int> dense_width(const std::vector<SlotSum>& sums, int shared, double fraction) {
  std::size_t terms = 0;
  int slots = 0;
  for (const SlotSum& sum : sums) {
    if (sum.need == Need::Everywhere) terms += sum.terms.size();
    for (const kernels::MixTerm& term : sum.terms) slots = std::max(slots, term.slot + 1 - shared);
  }
  if (std::min<std::size_t>(sums.size(), slots) < kFewestSums ||
      static_cast<double>(terms) < fraction * static_cast<double>(sums.size() * slots))
    return std::nullopt;
  return kernels::round_up(slots, kDenseSlotUnit);
}

// Moves each sum's private terms to `dense`, and gives the sum the product's result in their place.
void move_terms(std::vector<SlotSum>& sums, int shared, DenseSums& dense) {
  dense.weights.resize(sums.size() * dense.slots);
  for (const auto [index, sum] : std::views::enumerate(sums)) {
    std::erase_if(sum.terms, [&](const kernels::MixTerm& term) {
      if (term.slot >= shared) dense.weights[index * dense.slots + term.slot - shared] += term.sign;
      return term.slot >= shared;
    });
    sum.terms.push_back({.slot = dense.out + static_cast<int>(index)});
  }
}

}  // namespace

void densify(const Architecture& model, double fraction, Schedule& schedule) {
  if (model.post_norms) return;  // a term's weight then differs from row to row
  const int shared = shared_slots(model);
  // The products' results go after these slots.
  const auto sparse_slots = static_cast<int>(kernels::round_up(schedule.slots, kDenseSlotUnit));
  for (LayerSchedule& layer : schedule.layers) {
    std::vector<SlotSum>& sums = layer.attention.sums;
    const std::optional<int> slots = dense_width(sums, shared, fraction);
    if (!slots) continue;
    layer.dense = DenseSums{.slots = *slots, .out = shared + sparse_slots};
    move_terms(sums, shared, *layer.dense);
    schedule.slots = std::max(schedule.slots, sparse_slots + static_cast<int>(sums.size()));
    schedule.dense_slots = std::max(schedule.dense_slots, *slots);
  }
}

}  // namespace circuitsweep::engine
