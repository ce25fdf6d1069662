#pragma once

#include <map>
#include <string>
#include <vector>

#include "circuitsweep/graph.h"

namespace circuitsweep {

// What a circuit's members are: edges, whole heads and MLPs, or the MLPs' neurons. Result keys hash these
// values.
enum class Level { Edge, Node, Neuron };

// An immutable part of a graph. It is made from its members alone, and derives the rest from them: an
// edge-level circuit's nodes are the ends of its edges, and a node-level circuit's edges are all those
// between its nodes, `input` and `logits`. A neuron-level circuit's nodes are the MLPs that hold its neurons.
// It lists no edges, because all edges and heads stay live around it.
class Circuit {
 public:
  // For each node listed, the named positions at which its output belongs to the circuit. The output of a
  // node that is not listed belongs to the circuit at every position.
  using Positions = std::map<int, std::vector<std::string>>;

  // `edges` is a [sources, destinations] mask, indexed by Graph::entry, and is not pruned. Throws InputError
  // if it has another size, or sets an entry that is not an edge.
  static Circuit of_edges(const Graph& graph, std::vector<bool> edges);

  // `nodes` is a [sources] mask, whose entry for `input` is ignored. Throws InputError if it has another
  // size, or if `positions` lists a node that the circuit does not hold.
  static Circuit of_nodes(const Graph& graph, std::vector<bool> nodes, Positions positions = {});

  // `neurons` is a [layers, d_mlp] mask, indexed by Graph::neuron. Throws InputError if it has another size.
  static Circuit of_neurons(const Graph& graph, std::vector<bool> neurons);

  static Circuit empty(const Graph& graph);  // no edge
  static Circuit full(const Graph& graph);   // every edge

  const Graph& graph() const { return graph_; }
  Level level() const { return level_; }
  const std::vector<bool>& edges() const { return edges_; }      // [sources, destinations]
  const std::vector<bool>& nodes() const { return nodes_; }      // [sources]; false for `input`
  const std::vector<bool>& neurons() const { return neurons_; }  // [layers, d_mlp] at neuron level, or empty
  const Positions& positions() const { return positions_; }      // empty except at node level

  bool operator==(const Circuit&) const = default;

 private:
  Circuit(const Graph& graph, Level level);

  Graph graph_;
  Level level_;
  std::vector<bool> edges_;
  std::vector<bool> nodes_;
  std::vector<bool> neurons_;
  Positions positions_;
};

}  // namespace circuitsweep
