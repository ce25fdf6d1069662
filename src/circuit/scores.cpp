#include "circuit/scores.h"

#include <cmath>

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

bool looks_negated(const Scores& scores) {
  const Graph& graph = scores.graph;
  double total = 0;
  for (int source = 0; source < graph.sources(); ++source) {
    const double score =
        scores.edges.empty() ? scores.nodes[source] : scores.edges[graph.entry(source, graph.logits())];
    if (std::isfinite(score)) total += score;
  }
  return total < 0;
}

void negate(Scores& scores) {
  for (std::vector<double>* values : {&scores.edges, &scores.nodes}) {
    for (double& score : *values) score = 0 - score;  // Unlike -score, this never gives -0.
  }
}

Scores random_scores(const Graph& graph, std::uint64_t seed) {
  Random random(Hasher().add("random scores").add(seed).seed());  // Independent of the seed's rows.
  Scores scores{graph, std::vector<double>(graph.entries()), std::vector<double>(graph.sources())};
  for (double& score : scores.nodes) score = random.uniform();
  for_each_edge(graph, [&](int source, int destination) {
    scores.edges[graph.entry(source, destination)] = random.uniform();
  });
  return scores;
}

Scores magnitude_scores(const Graph& graph, const std::vector<double>& magnitudes) {
  Scores scores{graph, std::vector<double>(graph.entries()), magnitudes};
  for_each_edge(graph, [&](int source, int destination) {
    const double end = destination == graph.logits() ? 1 : magnitudes.at(graph.node_of(destination));
    scores.edges[graph.entry(source, destination)] = magnitudes.at(source) * end;
  });
  return scores;
}

}  // namespace circuitsweep
