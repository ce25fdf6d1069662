#pragma once

#include <map>
#include <string>
#include <vector>

#include "circuitsweep/graph.h"

namespace circuitsweep {

enum class Level { Edge, Node };

struct Circuit {
  Graph graph;
  Level level = Level::Edge;
  // [sources, destinations]. At node level: the edges between the circuit's nodes, `input` and `logits`.
  std::vector<bool> edges;
  std::vector<bool> nodes;  // [sources]: the heads and MLPs that the circuit holds
  // Node level only: nodes whose output belongs to the circuit at these named positions alone.
  std::map<int, std::vector<std::string>> positions;

  static Circuit empty(const Graph& graph);  // no edge
  static Circuit full(const Graph& graph);   // every edge

  bool operator==(const Circuit&) const = default;
};

}  // namespace circuitsweep
