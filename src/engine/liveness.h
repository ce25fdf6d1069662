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
  std::vector<std::vector<int>> sources;  // by destination, ascending: those that are live and can differ
  std::vector<Need> nodes;                // by source, and then for the logits
  std::vector<bool> given;  // like `nodes`: not computed, since the part's two runs hold its difference

 private:
  void find_unpatched(const Circuit& circuit);
  void trace(bool all_differ);
};

}  // namespace circuitsweep::engine
