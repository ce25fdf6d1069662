#pragma once

// A run in which each edge is live to a degree, and the metric's gradient with respect to those degrees.
//
// For one token, let Δ [slots, d_model] hold the nodes' outputs less their outputs in the corrupted run, and
// let M [inputs, slots] be the mask. With G the gradient at the inputs, the pass is three matrix products:
//
//   inputs = the corrupted stream + M Δ,    gradient at Δ = Mᵀ G,    gradient at Mᵀ = Δ Gᵀ.
//
// A node can be computed only after its inputs, so each product is taken a band of M at a time
// (mask_bands.h).

#include "circuitsweep/engine.h"
#include "engine/reference.h"

namespace circuitsweep::engine {

MaskedRun run_masked(Context& context, const ReferenceRuns& reference, const Mask& mask, Metric metric);

}  // namespace circuitsweep::engine
