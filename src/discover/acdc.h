#pragma once

// ACDC (Conmy et al., 2023). It starts with every edge, and visits the destinations from the logits back, and
// each destination's sources from the last to the first. An edge stays removed if that raises the mean `kl`
// by less than `tau`. A node with no outgoing edge left loses its incoming edges untested. The result is
// pruned, and an edge of it scores the rise in `kl` that kept it.

#include <memory>

#include "discover/training.h"

namespace circuitsweep {

// Both throw InputError unless `tau` is positive and there is a pair.
std::unique_ptr<Training> make_acdc(const TrainingInputs& inputs);
TrainingCost acdc_cost(const TrainingInputs& inputs);

}  // namespace circuitsweep
