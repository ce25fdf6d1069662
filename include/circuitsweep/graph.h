#pragma once

#include <cstddef>

#include "circuitsweep/architecture.h"

namespace circuitsweep {

enum class Port { Q, K, V };

// The computational graph, indexed as EAP-IG and MIB index it.
//   sources:       input, then for each layer its heads and its MLP
//   destinations:  for each layer every head's q, every k, every v and the MLP; then logits
// A node is identified by its source index.
struct Graph {
  int layers = 0;
  int heads = 0;
  bool parallel_block = false;

  static constexpr int kInput = 0;
  static Graph of(const Architecture& model) { return {model.layers, model.heads, model.parallel_block}; }

  int sources() const { return 1 + layers * (heads + 1); }
  int head(int layer, int index) const { return 1 + layer * (heads + 1) + index; }
  int mlp(int layer) const { return head(layer, heads); }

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
  std::size_t edges() const {
    std::size_t count = 0;
    for (int destination = 0; destination < destinations(); ++destination) count += reach(destination);
    return count;
  }

  bool operator==(const Graph&) const = default;
};

}  // namespace circuitsweep
