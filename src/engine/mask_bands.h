#pragma once

// The three products of a masked pass (masked_pass.h), taken a band of the mask at a time.

#include <span>
#include <vector>

#include "engine/context.h"
#include "engine/masked_buffers.h"

namespace circuitsweep::engine {

// The mask on the device, in both orders that products read.
struct MaskMatrices {
  static MaskMatrices of(const Context& context, const MaskLayout& layout, std::span<const float> weights);

  Tensor by_input;  // [inputs, slots]
  Tensor by_slot;   // [slots, inputs]
};

// The edges from some consecutive slots to some consecutive inputs.
struct Band {
  // From all earlier layers. A layer's MLP goes with its heads, so that those slots are read once for all.
  static Band into_layer(const Architecture& model, const MaskLayout::Layer& layer);
  // From a layer's heads to its MLP. It has no inputs if there is no such edge.
  static Band within_layer(const Architecture& model, const MaskLayout::Layer& layer);
  static Band into_logits(const Architecture& model, const MaskLayout& layout);

  int first_slot = 0;
  int slots = 0;
  int first_input = 0;
  int inputs = 0;
};

class BandProducts {
 public:
  // `input_rows` says, by input, where it is needed.
  BandProducts(Context& context, const MaskMatrices& mask, const MaskedBuffers& buffers,
               std::span<const RowSet> input_rows);

  // From `deltas` to `inputs`.
  void forward(const Band& band, bool accumulate);
  // From the gradients in `inputs`, adds to `d_deltas` and writes `d_mask`.
  void backward(const Band& band);

 private:
  void multiply(const Band& band, const Tensor& a, const Tensor& b, const Tensor& c, bool accumulate);

  Context& context_;
  const MaskedBuffers& buffers_;
  std::span<const RowSet> input_rows_;
  MaskMatrices mask_;  // With post-norms, these are stacks of a matrix for each row.
};

}  // namespace circuitsweep::engine
