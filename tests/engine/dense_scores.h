#pragma once

#include "circuitsweep/engine.h"
#include "support/dense.h"

namespace circuitsweep::testing {

// What Engine::attribute should give for all the pairs, as numbers and not as quanta.
std::vector<double> dense_scores(const DenseModel& dense, std::span<const Pair> pairs,
                                 const Attribution& attribution, const DenseMeans& means = {});

}  // namespace circuitsweep::testing
