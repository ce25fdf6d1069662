#pragma once

#include "circuitsweep/weights.h"

// Models that need no checkpoint, on which two devices can be compared.
namespace circuitsweep {

// Weights in which every layer uses the same parameters, so that they take the memory of one layer.
Weights weights_of_one_repeated_layer(const Architecture& model, Precision precision, Device device);

// Gives such weights seeded random values, under which activations and logits are of order 1. bfloat16 holds
// the values exactly, so the model is the same in either precision.
void fill_randomly(const Weights& weights);

}  // namespace circuitsweep
