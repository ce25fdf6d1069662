#include "circuit/scores.h"

#include "base/hash.h"
#include "base/random.h"
#include "circuit/edges.h"

namespace circuitsweep {

std::vector<double> node_scores(const Scores& scores) {
  if (!scores.nodes.empty() || scores.edges.empty()) return scores.nodes;
  const Graph& graph = scores.graph;
  std::vector<double> sums(graph.sources());
  for_each_edge(graph, [&](int source, int destination) {
    sums[source] += scores.edges[graph.entry(source, destination)];
  });
  return sums;
}

Scores random_scores(const Graph& graph, std::uint64_t seed) {
  Random random(Hasher().add("random scores").add(seed).seed());  // unrelated to the rows that the seed draws
  Scores scores{graph, std::vector<double>(graph.entries()), std::vector<double>(graph.sources())};
  for (double& score : scores.nodes) score = random.uniform();
  for_each_edge(graph, [&](int source, int destination) {
    scores.edges[graph.entry(source, destination)] = random.uniform();
  });
  return scores;
}

}  // namespace circuitsweep
