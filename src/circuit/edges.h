#pragma once

#include <vector>

#include "circuitsweep/graph.h"

namespace circuitsweep {

// Calls visit(source, destination) for every edge, in the order of Graph::entry.
template <class Visit>
void for_each_edge(const Graph& graph, const Visit& visit) {
  const int destinations = graph.destinations();
  int first = 0;  // reach never falls, so a source is read by every destination from this one on
  for (int source = 0; source < graph.sources(); ++source) {
    while (graph.reach(first) <= source) ++first;
    for (int destination = first; destination < destinations; ++destination) visit(source, destination);
  }
}

// Graph::node_of for every destination, which is too slow to call for every edge.
inline std::vector<int> fed_nodes(const Graph& graph) {
  std::vector<int> nodes(graph.destinations());
  for (int destination = 0; destination < graph.destinations(); ++destination) {
    nodes[destination] = graph.node_of(destination);
  }
  return nodes;
}

}  // namespace circuitsweep
