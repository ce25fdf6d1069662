#pragma once

#include <compare>
#include <cstddef>

#include "circuitsweep/architecture.h"

namespace circuitsweep {

enum class Port { Q, K, V };

struct Edge {
  int source = 0;
  int destination = 0;

  auto operator<=>(const Edge&) const = default;
};

// Where a node lies in the model.
struct Place {
  enum class Kind { Input, Head, Mlp, Logits };

  Kind kind = Kind::Input;
  int layer = 0;  // -1 for `input`, and the number of layers for `logits`
  int head = 0;   // 0 unless the node is a head

  bool operator==(const Place&) const = default;
};

// The computational graph, indexed as EAP-IG and MIB index it.
//   sources:       input, then for each layer its heads and its MLP
//   destinations:  for each layer every head's q, every k, every v and the MLP; then logits
// A node is identified by its source index.
struct Graph {
  int layers = 0;
  int heads = 0;
  bool parallel_block = false;
  int d_mlp = 0;  // the neurons of each MLP, which are no nodes of the graph

  static constexpr int kInput = 0;
  static Graph of(const Architecture& model) {
    return {model.layers, model.heads, model.parallel_block, model.d_mlp};
  }

  int sources() const { return 1 + layers * (heads + 1); }
  int head(int layer, int index) const { return 1 + layer * (heads + 1) + index; }
  int mlp(int layer) const { return head(layer, heads); }

  // The inverse of head() and mlp(). As in node_of, the node sources() is `logits`.
  Place place(int node) const {
    if (node == kInput) return {.kind = Place::Kind::Input, .layer = -1};
    const int layer = (node - 1) / (heads + 1);
    if (layer == layers) return {.kind = Place::Kind::Logits, .layer = layer};
    if (node == mlp(layer)) return {.kind = Place::Kind::Mlp, .layer = layer};
    return {.kind = Place::Kind::Head, .layer = layer, .head = node - head(layer, 0)};
  }

  int destinations() const { return layers * (3 * heads + 1) + 1; }
  int head_input(int layer, int index, Port port) const {
    return layer * (3 * heads + 1) + static_cast<int>(port) * heads + index;
  }
  int mlp_input(int layer) const { return layer * (3 * heads + 1) + 3 * heads; }
  int logits() const { return destinations() - 1; }

  // The node that a destination feeds; sources() for logits.
  int node_of(int destination) const {
    const int layer = destination / (3 * heads + 1);
    const int column = destination % (3 * heads + 1);
    return column == 3 * heads ? mlp(layer) : head(layer, column % heads);
  }

  // Which of its inputs a head's destination is.
  Port port(int destination) const { return static_cast<Port>(destination % (3 * heads + 1) / heads); }

  // A destination reads the sources 0 .. reach - 1.
  int reach(int destination) const {
    const int layer = destination / (3 * heads + 1);
    return destination == mlp_input(layer) && !parallel_block ? mlp(layer) : head(layer, 0);
  }

  // Scores and masks are row-major [sources, destinations] matrices, of which only some entries are edges.
  std::size_t entries() const { return entry(sources(), 0); }
  std::size_t entry(int source, int destination) const {
    return static_cast<std::size_t>(source) * destinations() + destination;
  }
  Edge edge(std::size_t entry) const {
    const auto width = static_cast<std::size_t>(destinations());
    return {.source = static_cast<int>(entry / width), .destination = static_cast<int>(entry % width)};
  }
  std::size_t edges() const {
    std::size_t count = 0;
    for (int destination = 0; destination < destinations(); ++destination) count += reach(destination);
    return count;
  }

  // Neurons are numbered by layer, and then by their index in its MLP.
  std::size_t neurons() const { return neuron(layers, 0); }
  std::size_t neuron(int layer, int index) const { return static_cast<std::size_t>(layer) * d_mlp + index; }

  // Graphs are equal if they have the same nodes and edges, however wide their MLPs are.
  bool operator==(const Graph& other) const {
    return layers == other.layers && heads == other.heads && parallel_block == other.parallel_block;
  }
};

}  // namespace circuitsweep
