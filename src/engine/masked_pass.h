#pragma once

// A run in which each edge is live to a degree, and the metric's gradient with respect to those degrees.
//
// For one token, let Δ [slots, d_model] hold the nodes' outputs less their outputs in the corrupted run, and
// let M [inputs, slots] be the mask. With G the gradient at the inputs, the pass is three matrix products:
//
//   inputs = the corrupted stream + M Δ,    gradient at Δ = Mᵀ G,    gradient at Mᵀ = Δ Gᵀ.
//
// A node can be computed only after its inputs, so each product is taken a band of M at a time.

#include <cstdint>

#include "engine/attention.h"
#include "engine/mask_layout.h"
#include "engine/readout.h"
#include "engine/token_batch.h"

namespace circuitsweep::engine {

// How many vectors of each kind a masked pass keeps for each row.
struct MaskExtent {
  std::int64_t slots = 0;
  std::int64_t inputs = 0;

  static MaskExtent of(const MaskLayout& layout);
  static MaskExtent largest(const Architecture& model);
};

// What the forward pass leaves for the backward pass, and the scratch of both.
struct MaskedBuffers {
  MaskedBuffers(Arena& arena, const Architecture& model, MaskExtent extent, std::int64_t rows);

  // A matrix for each row.
  Tensor deltas;    // [rows, slots, d_model]
  Tensor d_deltas;  // the gradient at `deltas`
  Tensor inputs;    // [rows, inputs, d_model]; the backward pass replaces each input by the gradient at it
  Tensor d_mask;    // [rows, slots, inputs]
  // In a model with post-norms alone: see kernels::NormedHeads.
  Tensor head_outputs;   // like `deltas`, before the norm's weight
  Tensor head_products;  // [layers, rows, (heads + 1)²]
  Tensor by_input;       // [rows, inputs, slots]: each row's own M
  Tensor by_slot;        // [rows, slots, inputs]: its transpose

  // Stacks of [rows, width] matrices, by input or by layer.
  Tensor projected;     // by input: a head's q, k or v before its bias
  Tensor prepared;      // the same as attention reads it
  Tensor hidden;        // by layer
  Tensor mlp_products;  // by layer in a model with post-norms, and otherwise one matrix

  // Scratch for one sublayer.
  Tensor normalised;  // by input, in the operand type
  Tensor d_normalised;
  Tensor narrow;      // d_head wide and in the operand type: by head, z less the base run's; or, by input, a
                      // gradient
  Tensor d_z;         // by head
  Tensor d_prepared;  // by input
  Tensor statistics;
  Tensor activated;
  Tensor d_activated;
  Tensor d_hidden;
};

// The most rows that one pass takes, unless a single pair has more.
std::int64_t masked_rows(const Architecture& model, const Tuning& tuning, MaskExtent extent);

MaskedRun run_masked(Context& context, const ReferenceRuns& reference, const Mask& mask, Metric metric);

}  // namespace circuitsweep::engine
