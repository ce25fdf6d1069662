#pragma once

#include <cstdint>
#include <vector>

#include "circuitsweep/graph.h"

namespace circuitsweep {

// How much each edge and node matters. Positive means that it helps the task.
struct Scores {
  Graph graph;
  std::vector<double> edges;  // [sources, destinations]; empty where only nodes were scored
  // [sources]; empty where a node's score is the sum over its outgoing edges. A NaN marks a node that
  // another tool left unscored.
  std::vector<double> nodes;

  bool operator==(const Scores&) const = default;
};

std::vector<double> node_scores(const Scores& scores);  // [sources]

// Files do not record whether positive means helpful. The edges into logits add up to about the metric's
// whole change, or else the nodes' scores do, so a negative total suggests that it does not.
bool looks_negated(const Scores& scores);
void negate(Scores& scores);

// Independent draws for every edge and every node, so that no layer is favoured at either level.
Scores random_scores(const Graph& graph, std::uint64_t seed);

// `magnitudes` is [sources]. An edge scores the product of its two ends', with 1 for logits.
Scores magnitude_scores(const Graph& graph, const std::vector<double>& magnitudes);

}  // namespace circuitsweep
