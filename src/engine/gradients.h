#pragma once

// The metric's gradient at every destination, summed over points on the path from a fixed output to the
// clean one. No weight has a gradient, and only a part's rows are run.

#include <cstdint>
#include <span>
#include <vector>

#include "engine/part.h"
#include "engine/readout.h"

namespace circuitsweep::engine {

// The size of the job, and how it is fitted into memory.
struct GradientPlan {
  std::int64_t rows = 0;
  int steps = 1;               // the most that are summed
  bool starts_at_run = false;  // the first point is the clean or the fixed run, whose forward pass is known
  int steps_at_once = 1;       // all of the others, or one
  bool keep_hidden = true;     // otherwise the backward pass projects the MLP's input again

  GradientPlan for_known_run() const { return {rows, steps, true, 1, false}; }
};

// By layer. A q, k or v destination's gradient is  linear × its matrixᵀ + Σ_step radial_weight · radial
// (kernels::NormTerms), which takes a fraction of the memory of the gradient itself.
struct DestinationGradients {
  DestinationGradients(Arena& arena, const Architecture& model, const GradientPlan& plan);

  std::vector<Tensor> linear;          // [rows, 3 · z_width]
  std::vector<Tensor> radial;          // [rows · steps, d_model]
  std::vector<Tensor> radial_weights;  // [rows · steps, 3 · heads]
  std::vector<Tensor> mlp;             // [rows, d_model]
  Tensor logits;                       // [rows, d_model]
};

// What the forward pass leaves for the backward pass, and both passes' scratch. Rows: rows · steps_at_once.
struct Tape {
  Tape(Arena& arena, const Architecture& model, const GradientPlan& plan);
  LayerBuffers layer(int index) const;

  std::vector<Tensor> stream;
  std::vector<Tensor> projected;
  std::vector<Tensor> head_sums;
  std::vector<Tensor> hidden;
  std::vector<Tensor> mlp_products;
  Tensor qkv;
  LayerScratch operands;
  // Gradients, at:
  Tensor d_stream;
  Tensor d_branch;  // a sublayer's input
  Tensor d_activated;
  Tensor d_hidden;
  Tensor d_z;
  Tensor d_destinations;
  Tensor d_projected;
  Tensor statistics;
  Tensor norm_scales;
};

// Points between the fixed and the clean output of one sublayer, with all before it clean.
struct Path {
  int sublayer = 0;               // the stream that it writes: 0 for the input
  std::span<const float> shares;  // of the clean output; plan.steps of them
};

// Whether a reference run holds all that a backward pass needs, but for the MLP's first product.
inline bool tape_is_recoverable(const Architecture& model) { return !model.post_norms && !model.qk_norm; }

// The two overlay each other.
struct Tapes {
  Tapes(Arena& arena, const Architecture& model, const GradientPlan& plan);

  std::int64_t start;
  Tape computed;
  Tape known;
};

// Only the destinations that read the path's sublayer get a gradient.
void sum_gradients(Context& context, const Part& part, Readout& readout, const Path& path,
                   const GradientPlan& plan, const Tapes& tapes, const DestinationGradients& sums);

}  // namespace circuitsweep::engine
