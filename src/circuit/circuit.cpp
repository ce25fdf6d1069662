#include "circuitsweep/circuit.h"

#include <algorithm>
#include <cstdint>
#include <format>
#include <ranges>
#include <utility>

#include "circuit/edges.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

void check_mask_size(const std::vector<bool>& mask, std::size_t expected, std::string_view members) {
  if (mask.size() == expected) return;
  throw InputError(
      std::format("the mask of {} has {} entries, and the graph needs {}", members, mask.size(), expected));
}

}  // namespace

Circuit::Circuit(const Graph& graph, Level level)
    : graph_(graph), level_(level), edges_(graph.entries()), nodes_(graph.sources()) {}

Circuit Circuit::of_edges(const Graph& graph, std::vector<bool> edges) {
  check_mask_size(edges, graph.entries(), "edges");
  Circuit circuit(graph, Level::Edge);
  for (const auto [entry, held] : std::views::enumerate(std::as_const(edges))) {
    if (!held) continue;
    const auto [source, destination] = graph.edge(entry);
    if (source >= graph.reach(destination)) {
      throw InputError(std::format("the mask joins source {} to destination {}, which comes before it",
                                   source, destination));
    }
    if (source != Graph::kInput) circuit.nodes_[source] = true;
    if (destination != graph.logits()) circuit.nodes_[graph.node_of(destination)] = true;
  }
  circuit.edges_ = std::move(edges);
  return circuit;
}

Circuit Circuit::of_nodes(const Graph& graph, std::vector<bool> nodes, Positions positions) {
  check_mask_size(nodes, graph.sources(), "nodes");
  nodes[Graph::kInput] = false;
  for (const int node : std::views::keys(positions)) {
    if (node < 0 || node >= graph.sources() || !nodes[node])
      throw InputError(
          std::format("node {} has named positions, but is not a head or MLP of the circuit", node));
  }
  std::vector<std::uint8_t> present(nodes.begin(), nodes.end());
  present[Graph::kInput] = 1;
  present.push_back(1);  // logits
  const std::vector<int> fed = fed_nodes(graph);
  Circuit circuit(graph, Level::Node);
  for_each_edge(graph, [&](int source, int destination) {
    if ((present[source] & present[fed[destination]]) != 0)
      circuit.edges_[graph.entry(source, destination)] = true;
  });
  circuit.nodes_ = std::move(nodes);
  circuit.positions_ = std::move(positions);
  return circuit;
}

Circuit Circuit::of_neurons(const Graph& graph, std::vector<bool> neurons) {
  check_mask_size(neurons, graph.neurons(), "neurons");
  Circuit circuit(graph, Level::Neuron);
  for (const auto [layer, of_mlp] :
       std::views::enumerate(std::as_const(neurons) | std::views::chunk(graph.d_mlp)))
    circuit.nodes_[graph.mlp(static_cast<int>(layer))] = std::ranges::contains(of_mlp, true);
  circuit.neurons_ = std::move(neurons);
  return circuit;
}

Circuit Circuit::empty(const Graph& graph) { return {graph, Level::Edge}; }

Circuit Circuit::full(const Graph& graph) {
  Circuit circuit = of_nodes(graph, std::vector<bool>(graph.sources(), true));
  circuit.level_ = Level::Edge;
  return circuit;
}

}  // namespace circuitsweep
