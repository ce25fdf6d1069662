#pragma once

#include <vector>

#include "support/dense.h"

namespace circuitsweep::testing {

// `equal` pairs of equal lengths, and then `unequal` others. Successive turns go through a list of hard
// cases. Many answers are the model's own most likely tokens, so that `top1` is often 1. Every pair has the
// names in kTinyPositions, of which "changed" is a span.
std::vector<Pair> awkward_pairs(const DenseModel& dense, int turn, int equal, int unequal);

}  // namespace circuitsweep::testing
