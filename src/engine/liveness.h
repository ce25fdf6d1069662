#pragma once

// Which nodes and edges a patched run has to compute. An edge is live if it is not fixed. A node is needed if
// its output can differ from its output in the base run, and can reach the logits along live edges.

#include <optional>
#include <vector>

#include "circuitsweep/circuit.h"
#include "circuitsweep/intervention.h"

namespace circuitsweep::engine {

// At which tokens a node's output, or a destination's input, must be computed. Later values include earlier
// ones.
enum class Need { Nowhere, LastToken, Everywhere };

using Sources = std::vector<int>;  // in ascending order

// Fixes one edge, or all the edges that leave one node, and leaves every other edge live.
struct Knockout {
  int source = 0;
  std::optional<int> destination;  // empty: every destination
};

struct Liveness {
  // `shifted` is FixedRun::shifted.
  Liveness(const Circuit& circuit, Intervention intervention, bool shifted);
  Liveness(const Graph& whole, Knockout knockout);
  // For a masked pass, whose edges are live only to a degree, so that no node gives its unpatched output.
  Liveness(const Graph& whole, std::vector<Sources> live, bool shifted);

  Need destination(int index) const;
  void find_needs();  // sets `nodes`, and must be called again after a change to `sources`

  Graph graph;
  std::vector<Sources> sources;  // by destination: the sources that are live and can differ
  std::vector<Need> nodes;       // by source, and then for the logits
  // Indexed like `nodes`: the node is not computed, because the batch's two runs already hold its difference.
  std::vector<bool> from_reference;

 private:
  void find_unpatched(const Circuit& circuit);
  void drop_unchanged_sources();
};

}  // namespace circuitsweep::engine
