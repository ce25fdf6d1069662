#pragma once

// The memory of a masked pass (masked_pass.h).

#include <cstdint>

#include "engine/mask_layout.h"
#include "engine/memory.h"
#include "engine/tuning.h"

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
  // d_head wide, in the operand type. Forward, it holds each head's z less the base run's. Backward, it holds
  // the gradient at each input's `projected`.
  Tensor narrow;
  Tensor d_z;         // by head
  Tensor d_prepared;  // by input
  Tensor statistics;
  Tensor activated;
  Tensor d_activated;
  Tensor d_hidden;
};

// The most rows that one pass takes, unless a single pair has more.
std::int64_t masked_rows(const Architecture& model, const Tuning& tuning, MaskExtent extent);

}  // namespace circuitsweep::engine
