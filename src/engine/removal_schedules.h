#pragma once

#include <vector>

#include "circuitsweep/engine.h"
#include "engine/schedule.h"

namespace circuitsweep::engine {

// Circuits that differ only in the edges into one destination differ only in that destination's node and in
// the nodes that it reaches. The lender computes all other nodes, once for the circuits of a pass.
struct RemovalSchedules {
  Schedule lender;
  std::vector<Schedule> borrowers;  // by removal
};

// Under `patching`. Throws std::invalid_argument unless `circuit` is made of edges, and holds those to
// remove. `shifted` is FixedRun::shifted.
RemovalSchedules compile(const Architecture& model, const Circuit& circuit, const Removals& removals,
                         bool shifted);

}  // namespace circuitsweep::engine
