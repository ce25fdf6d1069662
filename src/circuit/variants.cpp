#include "circuit/variants.h"

#include <optional>
#include <ranges>
#include <utility>

#include "base/random.h"
#include "circuit/edges.h"
#include "circuit/names.h"
#include "circuit/select.h"

namespace circuitsweep {
namespace {

// Grows a circuit in which every edge stays on a path from input to logits.
class ConnectedCircuit {
 public:
  ConnectedCircuit(const Graph& graph, Random& random)
      : graph_(graph),
        random_(random),
        edges_(graph.entries()),
        connected_(graph.sources() + 1),
        fed_(fed_nodes(graph)),
        reach_(by_destination(graph, &Graph::reach)) {
    connected_[Graph::kInput] = connected_.back() = true;
  }

  // Adds the edge, and a connecting edge for each of its ends that is new to the circuit. Does nothing if
  // that takes more than `room` edges. Returns the number of edges added.
  std::size_t add(Edge edge, std::size_t room) {
    const int target = fed_[edge.destination];
    const std::size_t needed = 1 + (connected_[edge.source] ? 0 : 1) + (connected_[target] ? 0 : 1);
    if (needed > room || edges_[graph_.entry(edge.source, edge.destination)]) return 0;
    insert(edge);
    if (!connected_[edge.source]) insert(way_into(edge.source));
    if (!connected_[target]) insert(way_out_of(target));
    connected_[edge.source] = connected_[target] = true;
    return needed;
  }

  Circuit circuit() && { return Circuit::of_edges(graph_, std::move(edges_)); }

 private:
  void insert(Edge edge) { edges_[graph_.entry(edge.source, edge.destination)] = true; }

  template <class Accept>
  int pick(std::size_t bound, const Accept& accept) {
    for (;;) {
      const auto index = static_cast<int>(random_.below(bound));
      if (accept(index)) return index;
    }
  }

  Edge way_into(int node) {
    const int destination = pick(fed_.size(), [&](int each) { return fed_[each] == node; });
    return {pick(reach_[destination], [&](int source) -> bool { return connected_[source]; }), destination};
  }

  Edge way_out_of(int node) {
    return {node, pick(fed_.size(), [&](int each) { return reach_[each] > node && connected_[fed_[each]]; })};
  }

  Graph graph_;
  Random& random_;
  std::vector<bool> edges_;
  std::vector<bool> connected_;  // by node, with logits last
  std::vector<int> fed_;         // Graph::node_of, by destination
  std::vector<int> reach_;       // Graph::reach, by destination
};

// Takes `count` edges in a random order. Returns nothing in the rare case that the last few edges do not fit.
std::optional<Circuit> grow(const Graph& graph, std::vector<Edge>& edges, std::size_t count, Random& random) {
  ConnectedCircuit grown(graph, random);
  for (std::size_t before = 0; count > 0 && count != before;) {
    before = count;
    for (std::size_t i = 0; i < edges.size() && count > 0; ++i) {
      std::swap(edges[i], edges[i + random.below(edges.size() - i)]);
      count -= grown.add(edges[i], count);
    }
  }
  return count == 0 ? std::optional(std::move(grown).circuit()) : std::nullopt;
}

Circuit random_edges(const Graph& graph, std::size_t count, Random& random) {
  std::vector<Edge> edges;
  edges.reserve(graph.edges());
  for_each_edge(graph, [&](int source, int destination) { edges.push_back({source, destination}); });
  for (;;) {
    if (std::optional<Circuit> circuit = grow(graph, edges, count, random)) return std::move(*circuit);
  }
}

Circuit random_nodes(const Circuit& circuit, Random& random) {
  const Graph& graph = circuit.graph();
  std::vector<int> heads;
  std::vector<int> mlps;
  const auto kind_of = [&](int node) -> std::vector<int>& {
    return graph.place(node).kind == Place::Kind::Mlp ? mlps : heads;
  };
  for (int node = Graph::kInput + 1; node < graph.sources(); ++node) kind_of(node).push_back(node);
  random.shuffle(heads);
  random.shuffle(mlps);
  std::vector<bool> nodes(graph.sources());
  Circuit::Positions positions;
  for (const int node : members_of(circuit)) {
    const int drawn = kind_of(node).back();
    kind_of(node).pop_back();
    nodes[drawn] = true;
    if (circuit.positions().contains(node)) positions[drawn] = circuit.positions().at(node);
  }
  return Circuit::of_nodes(graph, std::move(nodes), std::move(positions));
}

// Layers differ widely in how much their neurons matter, so a draw from all layers would be too easy to beat.
Circuit random_neurons(const Circuit& circuit, Random& random) {
  std::vector<bool> neurons;
  for (const auto of_mlp : circuit.neurons() | std::views::chunk(circuit.graph().d_mlp)) {
    std::vector<std::uint8_t> held(std::from_range, of_mlp);
    random.shuffle(held);
    neurons.insert(neurons.end(), held.begin(), held.end());
  }
  return Circuit::of_neurons(circuit.graph(), std::move(neurons));
}

// The mask that the indices of a circuit's members refer to.
const std::vector<bool>& member_mask(const Circuit& circuit) {
  if (circuit.level() == Level::Neuron) return circuit.neurons();
  return circuit.level() == Level::Edge ? circuit.edges() : circuit.nodes();
}

}  // namespace

std::vector<std::uint32_t> members_of(const Circuit& circuit) {
  std::vector<std::uint32_t> members;
  for (const auto [index, held] : std::views::enumerate(member_mask(circuit))) {
    if (held) members.push_back(index);
  }
  return members;
}

Circuit circuit_of(const Graph& graph, Level level, std::span<const std::uint32_t> members) {
  const auto mask = [&](std::size_t size) {
    std::vector<bool> held(size);
    for (const std::uint32_t member : members) held.at(member) = true;
    return held;
  };
  if (level == Level::Neuron) return Circuit::of_neurons(graph, mask(graph.neurons()));
  return level == Level::Edge ? Circuit::of_edges(graph, mask(graph.entries()))
                              : Circuit::of_nodes(graph, mask(graph.sources()));
}

std::string member_name(const Circuit& circuit, std::uint32_t member) {
  return member_name(circuit.graph(), circuit.level(), member);
}

Circuit without_member(const Circuit& circuit, std::uint32_t member) {
  std::vector<bool> members = member_mask(circuit);
  members[member] = false;
  if (circuit.level() == Level::Edge) return Circuit::of_edges(circuit.graph(), std::move(members));
  if (circuit.level() == Level::Neuron) return Circuit::of_neurons(circuit.graph(), std::move(members));
  Circuit::Positions positions = circuit.positions();
  positions.erase(static_cast<int>(member));
  return Circuit::of_nodes(circuit.graph(), std::move(members), std::move(positions));
}

Circuit random_like(const Circuit& circuit, std::uint64_t seed) {
  Random random(seed);
  if (circuit.level() == Level::Node) return random_nodes(circuit, random);
  if (circuit.level() == Level::Neuron) return random_neurons(circuit, random);
  return random_edges(circuit.graph(), count_edges(circuit), random);
}

}  // namespace circuitsweep
