#pragma once

#include <vector>

#include "circuitsweep/circuit.h"
#include "circuitsweep/intervention.h"

namespace circuitsweep::engine {

// At which tokens a node's output, or a destination's input, must be computed.
enum class Need { Nowhere, LastToken, Everywhere };

struct Liveness {
  Liveness(const Circuit& circuit, Intervention intervention);

  Need destination(int index) const;

  Graph graph;
  bool nothing_fixed = false;
  std::vector<std::vector<int>> sources;  // by destination, ascending: those that are live and can differ
  std::vector<Need> nodes;                // by source, and then for the logits
};

}  // namespace circuitsweep::engine
