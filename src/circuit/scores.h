#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "circuitsweep/graph.h"

namespace circuitsweep {

// The score of an edge that a file does not list, which is never ranked. It is a NaN that no arithmetic on
// numbers gives, so that a failed computation is not taken for it.
inline constexpr double kUnlisted = std::bit_cast<double>(0x7ff8'0000'0000'0001);
constexpr bool is_unlisted(double score) {
  return std::bit_cast<std::uint64_t>(score) == std::bit_cast<std::uint64_t>(kUnlisted);
}

// How much each edge and node matters, or else each neuron. A positive score means that it helps the task.
struct Scores {
  Graph graph;
  std::vector<double> edges;  // [sources, destinations]; empty if only nodes were scored
  // [sources]; empty if a node's score is the sum over its outgoing edges. NaN means that a file had no
  // score.
  std::vector<double> nodes;
  std::vector<double> neurons = {};  // [layers, d_mlp]; if it is not empty, the other two are

  bool operator==(const Scores&) const = default;
};

// [sources]; an unlisted edge adds nothing. It is empty for the scores of neurons.
std::vector<double> node_scores(const Scores& scores);

bool has_unlisted(const Scores& scores);
bool is_unlisted_node(const Scores& scores, int node);  // Neither it nor any edge that leaves it has a score.

// Files do not record whether a positive score means helpful. The scores of the edges into logits, or else of
// the nodes or the neurons, add up to about the metric's whole change, so a negative total suggests the
// opposite sign.
bool looks_negated(const Scores& scores);
void negate(Scores& scores);

// Independent draws for every edge and every node, so that no layer is favoured at either level.
Scores random_scores(const Graph& graph, std::uint64_t seed);
Scores random_neuron_scores(const Graph& graph, std::uint64_t seed);

// `magnitudes` is [sources]. An edge's score is the product of the magnitudes at its ends, with 1 for logits.
Scores magnitude_scores(const Graph& graph, const std::vector<double>& magnitudes);

}  // namespace circuitsweep
