#include "circuit/scores.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/hash.h"
#include "base/random.h"
#include "circuit/edges.h"

namespace circuitsweep {

std::vector<double> node_scores(const Scores& scores) {
  if (!scores.nodes.empty() || scores.edges.empty()) return scores.nodes;
  const Graph& graph = scores.graph;
  std::vector<double> sums(graph.sources());
  for_each_edge(graph, [&](int source, int destination) {
    const double score = scores.edges[graph.entry(source, destination)];
    if (!is_unlisted(score)) sums[source] += score;
  });
  return sums;
}

bool has_unlisted(const Scores& scores) { return std::ranges::any_of(scores.edges, is_unlisted); }

bool is_unlisted_node(const Scores& scores, int node) {
  const Graph& graph = scores.graph;
  if (scores.edges.empty() || (!scores.nodes.empty() && scores.nodes[node] != 0)) return false;
  for (int destination = graph.logits(); destination >= 0 && graph.reach(destination) > node; --destination) {
    if (!is_unlisted(scores.edges[graph.entry(node, destination)])) return false;
  }
  return true;
}

bool looks_negated(const Scores& scores) {
  const Graph& graph = scores.graph;
  if (!scores.neurons.empty()) return std::ranges::fold_left(scores.neurons, 0.0, std::plus()) < 0;
  double total = 0;
  for (int source = 0; source < graph.sources(); ++source) {
    const double score =
        scores.edges.empty() ? scores.nodes[source] : scores.edges[graph.entry(source, graph.logits())];
    if (std::isfinite(score)) total += score;
  }
  return total < 0;
}

void negate(Scores& scores) {
  for (std::vector<double>* values : {&scores.edges, &scores.nodes, &scores.neurons}) {
    for (double& score : *values) {
      if (!is_unlisted(score)) score = 0 - score;  // Unlike -score, this never gives -0.
    }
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

Scores random_neuron_scores(const Graph& graph, std::uint64_t seed) {
  Random random(Hasher().add("random neuron scores").add(seed).seed());
  Scores scores{.graph = graph, .neurons = std::vector<double>(graph.neurons())};
  for (double& score : scores.neurons) score = random.uniform();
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
