#include "engine/liveness.h"

#include <algorithm>

#include "circuit/edges.h"

namespace circuitsweep::engine {
namespace {

std::vector<std::vector<int>> live_sources(const Circuit& circuit, Intervention intervention) {
  const Graph& graph = circuit.graph;
  const bool by_node = intervention.fixes_circuit && circuit.level == Level::Node;
  std::vector<std::vector<int>> sources(graph.destinations());
  for_each_edge(graph, [&](int source, int destination) {
    const bool live = by_node ? !circuit.nodes[source] || circuit.positions.contains(source)
                              : circuit.edges[graph.entry(source, destination)] != intervention.fixes_circuit;
    if (live) sources[destination].push_back(source);
  });
  return sources;
}

}  // namespace

Liveness::Liveness(const Circuit& circuit, Intervention intervention)
    : graph(circuit.graph),
      sources(live_sources(circuit, intervention)),
      nodes(graph.sources() + 1, Need::Nowhere) {
  std::size_t live_edges = 0;
  for (const std::vector<int>& list : sources) live_edges += list.size();
  nothing_fixed = live_edges == graph.edges() && circuit.positions.empty();

  // Where the fixed values come from a real run, a node with only fixed inputs gives its fixed output.
  // An ablation's value is not what a node computes on the constant stream.
  trace(is_ablation(intervention.fill));
}

Liveness::Liveness(const Graph& whole, Knockout knockout)
    : graph(whole),
      sources(graph.destinations()),
      nodes(graph.sources() + 1, Need::Nowhere),
      given(knockout.source) {
  const bool everywhere = knockout.destination == Knockout::kEverywhere;
  const int first_changed = everywhere ? given : graph.node_of(knockout.destination);
  for (int index = 0; index < graph.destinations(); ++index) {
    if (index == knockout.destination) sources[index].push_back(given);
    for (int source = first_changed; source < graph.reach(index); ++source) sources[index].push_back(source);
  }
  trace(false);
}

void Liveness::trace(bool all_differ) {
  std::vector<char> differs(nodes.size(), static_cast<char>(all_differ));
  differs[given] = 1;
  for (int index = 0; index < graph.destinations(); ++index) {
    std::erase_if(sources[index], [&](int source) { return differs[source] == 0; });
    if (!sources[index].empty()) differs[graph.node_of(index)] = 1;
  }

  nodes.back() = Need::LastToken;
  for (int index = graph.logits(); index >= 0; --index) {
    const Need need = destination(index);
    for (const int source : sources[index]) nodes[source] = std::max(nodes[source], need);
  }
}

Need Liveness::destination(int index) const {
  const Need need = nodes[graph.node_of(index)];
  const int layer = index / (3 * graph.heads + 1);
  const bool key_or_value = index >= graph.head_input(layer, 0, Port::K) && index < graph.mlp_input(layer);
  return key_or_value && need != Need::Nowhere ? Need::Everywhere : need;
}

}  // namespace circuitsweep::engine
