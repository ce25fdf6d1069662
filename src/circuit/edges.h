#pragma once

#include <functional>
#include <ranges>
#include <vector>

#include "circuitsweep/graph.h"

namespace circuitsweep {

// Calls visit(source, destination) for every edge, in the order of Graph::entry.
template <class Visit>
void for_each_edge(const Graph& graph, const Visit& visit) {
  const int destinations = graph.destinations();
  int first = 0;  // The source's first reader. Reach never falls, so all later destinations read it too.
  for (int source = 0; source < graph.sources(); ++source) {
    while (graph.reach(first) <= source) ++first;
    for (int destination = first; destination < destinations; ++destination) visit(source, destination);
  }
}

// A table by destination of Graph::node_of or Graph::reach, which are too slow to call for every edge.
inline std::vector<int> by_destination(const Graph& graph, int (Graph::*function)(int) const) {
  return {std::from_range, std::views::iota(0, graph.destinations()) |
                               std::views::transform(std::bind_front(function, graph))};
}

inline std::vector<int> fed_nodes(const Graph& graph) { return by_destination(graph, &Graph::node_of); }

}  // namespace circuitsweep
