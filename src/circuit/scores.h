#pragma once

#include <cstdint>
#include <vector>

#include "circuitsweep/graph.h"

namespace circuitsweep {

// How much each edge and node matters. A positive score means that the edge or node helps the task.
struct Scores {
  Graph graph;
  std::vector<double> edges;  // [sources, destinations]; empty if only nodes were scored
  // [sources]; empty if a node's score is the sum over its outgoing edges. NaN means that a file had no
  // score.
  std::vector<double> nodes;

  bool operator==(const Scores&) const = default;
};

std::vector<double> node_scores(const Scores& scores);  // [sources]

// Files do not record whether a positive score means helpful. The scores of the edges into logits, or else of
// the nodes, add up to about the metric's whole change, so a negative total suggests the opposite sign.
bool looks_negated(const Scores& scores);
void negate(Scores& scores);

// Independent draws for every edge and every node, so that no layer is favoured at either level.
Scores random_scores(const Graph& graph, std::uint64_t seed);

// `magnitudes` is [sources]. An edge's score is the product of the magnitudes at its ends, with 1 for logits.
Scores magnitude_scores(const Graph& graph, const std::vector<double>& magnitudes);

}  // namespace circuitsweep
