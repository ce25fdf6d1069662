#pragma once

#include <vector>

#include "circuitsweep/circuit.h"
#include "circuitsweep/intervention.h"

namespace circuitsweep::engine {

// At which tokens a node's output, or a destination's input, must be computed.
enum class Need { Nowhere, LastToken, Everywhere };

// One source's difference, known beforehand, sent to one destination or to all that read it.
struct Knockout {
  static constexpr int kEverywhere = -1;
  int source = 0;
  int destination = kEverywhere;
};

struct Liveness {
  Liveness(const Circuit& circuit, Intervention intervention);
  Liveness(const Graph& whole, Knockout knockout);  // with every other edge live

  Need destination(int index) const;

  Graph graph;
  bool nothing_fixed = false;
  std::vector<std::vector<int>> sources;  // by destination, ascending: those that are live and can differ
  std::vector<Need> nodes;                // by source, and then for the logits
  int given = Graph::kInput;              // the source that is not computed, and where all differences start

 private:
  void trace(bool all_differ);
};

}  // namespace circuitsweep::engine
