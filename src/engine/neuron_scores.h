#pragma once

// A neuron's score is Σ_tokens Δh · g, where Δh is its clean value less its fixed one, and g is the gradient
// at the neuron, summed over the steps of a path.

#include "engine/gradients.h"
#include "engine/neuron_mlp.h"

namespace circuitsweep::engine {

// Adds one round of a batch's paths to `total`, [layers, d_mlp] in float64. The path of `work` is at the
// embedding. With `path_per_mlp`, each MLP's neurons are instead scored along a path on which they move.
void add_neuron_scores(Context& context, Readout& readout, GradientWork work, bool path_per_mlp,
                       const FixedNeurons& fixed, const Tensor& total);

}  // namespace circuitsweep::engine
