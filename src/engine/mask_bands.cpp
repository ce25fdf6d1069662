#include "engine/mask_bands.h"

#include <algorithm>
#include <ranges>

namespace circuitsweep::engine {
namespace {

// A band takes in a few slots too many, which keeps the distinct shapes of products few. That is harmless:
// the extra slots are still 0 when the forward pass reads them, and the backward pass has used their
// gradients before the band adds to them. With post-norms it is not, since the band would overwrite the
// entries of `d_mask` that WeighHeadsBackward has corrected.
int band_slots(const Architecture& model, int slots) {
  return model.post_norms ? slots : static_cast<int>(kernels::round_up(slots, 8));
}

Tensor slots_of(const Band& band, const Tensor& stack, int axis = -2) {
  return stack.narrow(axis, band.first_slot, band.slots);
}

Tensor inputs_of(const Band& band, const Tensor& stack, int axis = -2) {
  return stack.narrow(axis, band.first_input, band.inputs);
}

}  // namespace

MaskMatrices MaskMatrices::of(const Context& context, const MaskLayout& layout,
                              std::span<const float> weights) {
  const auto [slots, inputs] = MaskExtent::of(layout);
  std::vector<float> by_input(inputs * slots);
  std::vector<float> by_slot(by_input.size());
  for (const auto [cell, weight] : std::views::zip(layout.cells, weights)) {
    if (cell.slot == MaskLayout::kNone) continue;
    by_input[cell.input * slots + cell.slot] = by_slot[cell.slot * inputs + cell.input] = weight;
  }
  // Every input takes the base run's sum of heads with the weight 1 (kernels::NormedHeads).
  for (const MaskLayout::Layer& layer : layout.layers) {
    const bool has_head_sum = layer.head_slots > std::ssize(layer.heads);
    if (has_head_sum) std::fill_n(by_slot.begin() + layer.first_slot * inputs, inputs, 1);
  }
  return {.by_input = context.table(by_input).tensor().view({inputs, slots}),
          .by_slot = context.table(by_slot).tensor().view({slots, inputs})};
}

Band Band::into_layer(const Architecture& model, const MaskLayout::Layer& layer) {
  return {.slots = band_slots(model, layer.first_slot),
          .first_input = layer.first_input,
          .inputs = layer.head_inputs + (layer.mlp ? 1 : 0)};
}

Band Band::within_layer(const Architecture& model, const MaskLayout::Layer& layer) {
  if (!layer.mlp || layer.heads.empty() || model.parallel_block) return {};
  return {.first_slot = layer.first_slot,
          .slots = layer.head_slots,
          .first_input = layer.mlp->input,
          .inputs = 1};
}

Band Band::into_logits(const Architecture& model, const MaskLayout& layout) {
  return {.slots = band_slots(model, layout.slots), .first_input = layout.inputs() - 1, .inputs = 1};
}

BandProducts::BandProducts(Context& context, const MaskMatrices& mask, const MaskedBuffers& buffers,
                           std::span<const RowSet> input_rows)
    : context_(context),
      buffers_(buffers),
      input_rows_(input_rows),
      mask_(context.model().post_norms
                ? MaskMatrices{.by_input = buffers.by_input, .by_slot = buffers.by_slot}
                : mask) {}

void BandProducts::forward(const Band& band, bool accumulate) {
  if (band.inputs == 0) return;
  multiply(band, slots_of(band, inputs_of(band, mask_.by_input), -1), slots_of(band, buffers_.deltas),
           inputs_of(band, buffers_.inputs), accumulate);
}

void BandProducts::backward(const Band& band) {
  if (band.inputs == 0) return;
  const Tensor gradients = inputs_of(band, buffers_.inputs);
  multiply(band, inputs_of(band, slots_of(band, mask_.by_slot), -1), gradients,
           slots_of(band, buffers_.d_deltas), /*accumulate=*/true);
  multiply(band, slots_of(band, buffers_.deltas), gradients.transpose(1, 2),
           inputs_of(band, slots_of(band, buffers_.d_mask), -1), /*accumulate=*/false);
}

// One product for each row at which the band has an input. If `a` is not a stack, all of them share it.
void BandProducts::multiply(const Band& band, const Tensor& a, const Tensor& b, const Tensor& c,
                            bool accumulate) {
  const auto counts =
      input_rows_.subspan(band.first_input, band.inputs) | std::views::transform(&RowSet::count);
  std::vector<Factors> factors(std::ranges::max(counts));
  const bool is_shared = a.dim() == 2;
  for (const auto [row, product] : std::views::enumerate(factors))
    product = {.a = is_shared ? 0 : row, .b = row, .c = row};
  context_.multiply(a, b, c, factors,
                    {.accumulate = accumulate, .may_round = context_.operand_type() == at::kBFloat16});
}

}  // namespace circuitsweep::engine
