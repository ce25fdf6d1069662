#include "circuitsweep/circuit.h"

namespace circuitsweep {

Circuit Circuit::empty(const Graph& graph) {
  return {.graph = graph,
          .edges = std::vector<bool>(graph.entries()),
          .nodes = std::vector<bool>(graph.sources())};
}

Circuit Circuit::full(const Graph& graph) {
  Circuit circuit = empty(graph);
  for (int destination = 0; destination < graph.destinations(); ++destination) {
    const int reach = graph.reach(destination);
    for (int source = 0; source < reach; ++source) circuit.edges[graph.entry(source, destination)] = true;
  }
  circuit.nodes.flip();
  circuit.nodes[Graph::kInput] = false;
  return circuit;
}

}  // namespace circuitsweep
