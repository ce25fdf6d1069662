#include "circuitsweep/circuit.h"

#include "circuit/edges.h"

namespace circuitsweep {

Circuit Circuit::empty(const Graph& graph) {
  return {.graph = graph,
          .edges = std::vector<bool>(graph.entries()),
          .nodes = std::vector<bool>(graph.sources())};
}

Circuit Circuit::full(const Graph& graph) {
  Circuit circuit = empty(graph);
  for_each_edge(graph,
                [&](int source, int destination) { circuit.edges[graph.entry(source, destination)] = true; });
  circuit.nodes.flip();
  circuit.nodes[Graph::kInput] = false;
  return circuit;
}

}  // namespace circuitsweep
