#include "engine/liveness.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "circuit/edges.h"
#include "engine/fixed_run.h"

namespace circuitsweep::engine {
namespace {

std::vector<Sources> live_sources(const Circuit& circuit, Intervention intervention) {
  const Graph& graph = circuit.graph();
  // Fixing a node-level circuit fixes all the edges that leave its nodes. A node with named positions stays
  // live here, and the pass masks its output.
  const bool by_node = intervention.fixes_circuit && circuit.level() == Level::Node;
  std::vector<Sources> sources(graph.destinations());
  for_each_edge(graph, [&](int source, int destination) {
    const bool live = by_node
                          ? !circuit.nodes()[source] || circuit.positions().contains(source)
                          : circuit.edges()[graph.entry(source, destination)] != intervention.fixes_circuit;
    if (live) sources[destination].push_back(source);
  });
  return sources;
}

}  // namespace

Liveness::Liveness(const Circuit& circuit, Intervention intervention, bool shifted)
    : graph(circuit.graph()),
      sources(live_sources(circuit, intervention)),
      nodes(graph.sources() + 1, Need::Nowhere),
      from_reference(nodes.size(), true) {
  find_unpatched(circuit);
  if (FixedRun{.fill = intervention.fill, .shifted = shifted}.is_real_run()) drop_unchanged_sources();
  find_needs();
}

// The base run is the unpatched one here. The knocked-out source's difference goes to the fixed edges alone,
// and every node from the first one that it reaches may change.
Liveness::Liveness(const Graph& whole, Knockout knockout)
    : graph(whole),
      sources(graph.destinations()),
      nodes(graph.sources() + 1, Need::Nowhere),
      from_reference(nodes.size()) {
  from_reference[knockout.source] = true;
  const int first_changed = knockout.destination ? graph.node_of(*knockout.destination) : knockout.source;
  for (int index = 0; index < graph.destinations(); ++index) {
    if (index == knockout.destination) sources[index].push_back(knockout.source);
    for (int source = first_changed; source < graph.reach(index); ++source) sources[index].push_back(source);
  }
  drop_unchanged_sources();
  find_needs();
}

Liveness::Liveness(const Graph& whole, std::vector<Sources> live, bool shifted)
    : graph(whole),
      sources(std::move(live)),
      nodes(graph.sources() + 1, Need::Nowhere),
      from_reference(nodes.size()) {
  from_reference[Graph::kInput] = true;
  if (!shifted) drop_unchanged_sources();
  find_needs();
}

// A node with no fixed edge anywhere upstream gives its unpatched output, and so needs no inputs.
void Liveness::find_unpatched(const Circuit& circuit) {
  for (const int source : std::views::keys(circuit.positions())) from_reference[source] = false;
  for (int index = 0; index < graph.destinations(); ++index) {
    if (std::ranges::count_if(sources[index], [&](int source) { return from_reference[source]; }) <
        graph.reach(index))
      from_reference[graph.node_of(index)] = false;
  }
  for (int index = 0; index < graph.destinations(); ++index) {
    if (from_reference[graph.node_of(index)]) sources[index].clear();
  }
}

// A node none of whose inputs differ gives its output in the base run, so its edges carry no difference.
void Liveness::drop_unchanged_sources() {
  std::vector<bool> differs = from_reference;
  for (int index = 0; index < graph.destinations(); ++index) {
    std::erase_if(sources[index], [&](int source) { return !differs[source]; });
    if (!sources[index].empty()) differs[graph.node_of(index)] = true;
  }
}

void Liveness::find_needs() {
  std::ranges::fill(nodes, Need::Nowhere);
  nodes.back() = Need::LastToken;
  for (int index = graph.logits(); index >= 0; --index) {
    const Need need = destination(index);
    for (const int source : sources[index]) nodes[source] = std::max(nodes[source], need);
  }
}

// Even the last token attends to the keys and values of every token.
Need Liveness::destination(int index) const {
  const int node = graph.node_of(index);
  const bool key_or_value = graph.place(node).kind == Place::Kind::Head && graph.port(index) != Port::Q;
  return key_or_value && nodes[node] != Need::Nowhere ? Need::Everywhere : nodes[node];
}

}  // namespace circuitsweep::engine
