#pragma once

// The metric's gradient at every destination, summed over the steps of a path from a fixed output to the
// clean one. Only a batch's rows are run, and no weight gets a gradient.
//
// The score of the edge from source u to destination v is  Σ_tokens Δ_u · g_v.  Δ_u is u's clean output less
// its fixed one, and g_v is the gradient at v's input, averaged over the steps. For an MLP or the logits, g_v
// is summed as it is. A layer has 3 · heads other destinations, whose d_model-wide gradients would take too
// much memory and a product at every step. Such a destination computes
//
//   y = n W + bias,  where  n = s (x - mean)  and  s = 1 / sqrt(variance + eps).
//
// Let dy be the gradient at y, which is only d_head wide. The norm's Jacobian gives
//
//   g = s (dy Wᵀ - mean(dy Wᵀ) - (dy Wᵀ · n) n / d_model).
//
// The mean is 0, because the columns of W are centred (packed_weights.h); an RMS norm has no such term. And
// dy Wᵀ · n = dy · n W. So, with  radial = -s n / d_model,
//
//   Σ_steps g = (Σ_steps s dy) Wᵀ + Σ_steps (dy · n W) radial
//             =     linear     Wᵀ + Σ_steps radial_weight · radial.
//
// `radial` is the same for all of a layer's heads. edge_products.h multiplies by Wᵀ, once for all the steps.
// Under a rule that holds the divisor constant (backward_rules.h), `radial` is 0.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/attention.h"
#include "engine/backward_rules.h"
#include "engine/readout.h"
#include "engine/token_batch.h"

namespace circuitsweep::engine {

// The size of one round of a path's steps, and how the round is fitted into memory.
struct GradientPlan {
  std::int64_t rows = 0;  // of the batch
  int steps = 1;
  // The first step is the clean or the fixed run, so its tape is recovered from that run and not computed.
  bool recovers_first_step = false;
  int steps_at_once = 1;    // how many of the computed steps one pass takes: all of them, or 1
  bool keep_hidden = true;  // if false, the backward pass repeats each MLP's first product
  bool of_neurons = false;  // the gradients are summed at the neurons, and not at the destinations

  GradientPlan for_recovered_step() const {
    return {.rows = rows,
            .steps = steps,
            .recovers_first_step = true,
            .steps_at_once = 1,
            .keep_hidden = false,
            .of_neurons = of_neurons};
  }
};

// Whether a reference run holds all that a backward pass needs, except the MLPs' first products.
inline bool tape_is_recoverable(const Architecture& model) { return !model.post_norms && !model.qk_norm; }

// The sums over the steps, in the terms above. The vectors are indexed by layer. A plan of neurons
// has only `neurons`, and one matrix of `radial_weights` as scratch.
struct DestinationGradients {
  DestinationGradients(Arena& arena, const Architecture& model, const GradientPlan& plan);

  std::vector<Tensor> linear;          // [rows, 3 · z_width]
  std::vector<Tensor> radial;          // [rows · steps, d_model]
  std::vector<Tensor> radial_weights;  // [rows · steps, 3 · heads]
  std::vector<Tensor> mlp;             // [rows, d_model]
  std::vector<Tensor> neurons;         // [rows, d_mlp], times BackwardRules::mlp_share
  Tensor logits;                       // [rows, d_model]
};

// What a forward pass leaves for the backward pass, and the scratch of both.
struct Tape {
  Tape(Arena& arena, const Architecture& model, const GradientPlan& plan);

  SublayerBuffers buffers(const Sublayer& sublayer) const;
  // Clears the gradients, and gives the rows of d_stream that must get those at the final streams.
  Tensor start_backward(const Pass& pass) const;

  std::int64_t rows;  // of each matrix
  Operands operands;
  std::vector<Tensor> stream;  // by depth
  // By layer. If the backward pass does not read one of these, all the layers share a single matrix.
  std::vector<Tensor> projected;
  std::vector<Tensor> head_sums;
  std::vector<Tensor> hidden;
  std::vector<Tensor> mlp_products;
  Tensor qkv;
  Tensor d_stream;  // the gradient at the stream, at the depth that the backward pass has reached
  Tensor d_input;   // the gradient at one sublayer's input, through that sublayer alone
  Tensor d_activated;
  Tensor d_hidden;
  AttentionGradients attention;
  Tensor norm_scales;  // [rows]: s above
};

// A path moves the output that is added at `depth` from its fixed value to its clean one, while every earlier
// output stays clean.
struct Path {
  Depth depth;
  // For each of plan.steps: 0 at the fixed output, and 1 at the clean one.
  std::span<const float> clean_weights;
  // If these are given, the output is an MLP's, and its neurons move: [rows, d_mlp].
  Tensor clean_neurons = {};
  Tensor fixed_neurons = {};
};

// The two tapes are never in use at once, so they share their memory.
struct Tapes {
  Tapes(Arena& arena, const Architecture& model, const GradientPlan& plan)
      : recovered(arena.overlay<Tape>(model, plan.for_recovered_step())),
        computed(arena.overlay<Tape>(model, plan)) {}

  Tape recovered;
  Tape computed;
};

struct GradientWork {
  const TokenBatch& batch;
  Path path;
  BackwardRules rules;
  GradientPlan plan;
  const Tapes& tapes;
  const DestinationGradients& sums;  // the result; only destinations after the path's depth get a gradient
};

// The two halves of a sublayer's backward pass: from the tape's d_stream to the gradient at `inner`, and from
// there to the tape's d_input.
struct BackwardSteps {
  std::function<void(const Sublayer&)> through_output;
  std::function<void(const Sublayer&)> through_input;
};
// Takes the sublayers from the last one down to the one with the index `lowest`, and adds each d_input to
// d_stream once that is due.
void walk_backward(Context& context, const Tape& tape, const Pass& pass, int lowest,
                   const BackwardSteps& steps);

void sum_gradients(Context& context, Readout& readout, const GradientWork& work);

}  // namespace circuitsweep::engine
