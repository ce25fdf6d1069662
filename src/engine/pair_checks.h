#pragma once

#include <span>

#include "circuitsweep/architecture.h"
#include "circuitsweep/metric.h"
#include "circuitsweep/pair.h"

namespace circuitsweep::engine {

// Throws InputError for any pair that would make the kernels read out of bounds, if `metrics` are read.
void check_pairs(const Architecture& model, std::span<const Pair> block,
                 std::span<const Metric> metrics = {});

}  // namespace circuitsweep::engine
