#pragma once

// A run in which each neuron is live to a degree, and the metric's gradient with respect to those degrees. In
// the terms of neuron_mlp.h, a weight's gradient is Σ_tokens (h - f) · the gradient at the neuron.

#include <cstdint>

#include "engine/gradients.h"
#include "engine/neuron_mlp.h"

namespace circuitsweep::engine {

struct MaskedNeuronBuffers {
  MaskedNeuronBuffers(Arena& arena, const Architecture& model, std::int64_t rows)
      : tape(arena, model, {.rows = rows}),
        neurons(arena, model, rows),
        gradients(arena.matrix(rows, std::int64_t{model.layers} * model.d_mlp)),
        radial_weights(arena.matrix(rows, 3 * model.heads)) {}

  Tape tape;
  NeuronBuffers neurons;
  // The layers' padded lists side by side. The forward pass writes h - f, and the backward pass multiplies
  // it.
  Tensor gradients;
  Tensor radial_weights;  // which attend_backward writes, and nothing reads
};

MaskedRun run_masked_neurons(Context& context, const ReferenceRuns& reference, const NeuronMask& mask,
                             Metric metric);

}  // namespace circuitsweep::engine
