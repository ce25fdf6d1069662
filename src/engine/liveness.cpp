#include "engine/liveness.h"

#include <algorithm>

#include "circuit/edges.h"

namespace circuitsweep::engine {
namespace {

std::vector<std::vector<int>> live_sources(const Circuit& circuit, Intervention intervention) {
  const Graph& graph = circuit.graph();
  const bool by_node = intervention.fixes_circuit && circuit.level() == Level::Node;
  std::vector<std::vector<int>> sources(graph.destinations());
  for_each_edge(graph, [&](int source, int destination) {
    const bool live = by_node
                          ? !circuit.nodes()[source] || circuit.positions().contains(source)
                          : circuit.edges()[graph.entry(source, destination)] != intervention.fixes_circuit;
    if (live) sources[destination].push_back(source);
  });
  return sources;
}

}  // namespace

Liveness::Liveness(const Circuit& circuit, Intervention intervention)
    : graph(circuit.graph()),
      sources(live_sources(circuit, intervention)),
      nodes(graph.sources() + 1, Need::Nowhere),
      given(nodes.size(), true) {
  find_unpatched(circuit);
  // Where the fixed values come from a real run, a node with only fixed inputs gives its fixed output.
  // An ablation's value is not what a node computes on the constant stream.
  trace(is_ablation(intervention.fill));
}

Liveness::Liveness(const Graph& whole, Knockout knockout)
    : graph(whole),
      sources(graph.destinations()),
      nodes(graph.sources() + 1, Need::Nowhere),
      given(nodes.size()) {
  given[knockout.source] = true;
  const bool everywhere = knockout.destination == Knockout::kEverywhere;
  const int first_changed = everywhere ? knockout.source : graph.node_of(knockout.destination);
  for (int index = 0; index < graph.destinations(); ++index) {
    if (index == knockout.destination) sources[index].push_back(knockout.source);
    for (int source = first_changed; source < graph.reach(index); ++source) sources[index].push_back(source);
  }
  trace(false);
}

// A node with nothing fixed anywhere upstream gives its unpatched output, and needs no inputs.
void Liveness::find_unpatched(const Circuit& circuit) {
  for (const auto& [source, names] : circuit.positions()) given[source] = false;
  for (int index = 0; index < graph.destinations(); ++index) {
    if (std::ranges::count_if(sources[index], [&](int source) { return given[source]; }) < graph.reach(index))
      given[graph.node_of(index)] = false;
  }
  for (int index = 0; index < graph.destinations(); ++index) {
    if (given[graph.node_of(index)]) sources[index].clear();
  }
}

void Liveness::trace(bool all_differ) {
  std::vector<bool> differs = all_differ ? std::vector(nodes.size(), true) : given;
  for (int index = 0; index < graph.destinations(); ++index) {
    std::erase_if(sources[index], [&](int source) { return !differs[source]; });
    if (!sources[index].empty()) differs[graph.node_of(index)] = true;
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
