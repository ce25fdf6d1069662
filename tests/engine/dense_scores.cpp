#include "engine/dense_scores.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "support/tiny.h"

namespace circuitsweep::testing {
namespace {

// Where each member's score goes, in the order in which `exact` counts the members.
std::vector<std::size_t> score_places(const Graph& graph, Level level) {
  if (level == Level::Neuron) return {std::from_range, std::views::iota(std::size_t{0}, graph.neurons())};
  std::vector<std::size_t> places;
  const bool of_nodes = level == Level::Node;
  for (int destination = of_nodes ? graph.logits() : 0; destination < graph.destinations(); ++destination) {
    for (int source = of_nodes ? 1 : 0; source < graph.reach(destination); ++source)
      places.push_back(graph.entry(source, destination));
  }
  return places;
}

Circuit circuit_of_one(const Graph& graph, Level level, std::size_t place) {
  if (level == Level::Neuron) {
    std::vector<bool> neurons(graph.neurons());
    neurons[place] = true;
    return Circuit::of_neurons(graph, neurons);
  }
  const Circuit edge = with_edges(Circuit::empty(graph), {graph.edge(place)});
  return level == Level::Node ? Circuit::of_nodes(graph, edge.nodes()) : edge;
}

// `exact` by its definition: the clean metric less the metric with each member knocked out.
std::vector<double> knock_out_each(const DenseModel& dense, std::span<const Pair> pairs,
                                   const Attribution& exact, const DenseMeans& means) {
  const Graph graph = Graph::of(dense.architecture());
  std::vector<std::size_t> places = score_places(graph, exact.level);
  places.resize(std::min(places.size(), exact.end_member));
  places.erase(places.begin(), places.begin() + static_cast<std::ptrdiff_t>(exact.first_member));
  std::vector<Circuit> circuits;
  circuits.reserve(places.size());
  for (const std::size_t place : places) circuits.push_back(circuit_of_one(graph, exact.level, place));

  const std::array metrics{exact.metric};
  const std::vector<double> clean = dense.clean_metrics(pairs, metrics)[0];
  const auto values = dense.evaluate(pairs, circuits, {exact.against, true}, metrics, means);
  const double weight = traits(exact.metric).sign / static_cast<double>(pairs.size());
  std::vector<double> scores(exact.level == Level::Neuron ? graph.neurons() : graph.entries());
  for (const auto [place, knocked_out] : std::views::zip(places, values)) {
    for (const auto [before, after] : std::views::zip(clean, knocked_out[0]))
      scores[place] += weight * (before - after);
  }
  return scores;
}

}  // namespace

std::vector<double> dense_scores(const DenseModel& dense, std::span<const Pair> pairs,
                                 const Attribution& attribution, const DenseMeans& means) {
  DenseAttribution gradients{
      .metric = attribution.metric, .against = attribution.against, .level = attribution.level};
  switch (attribution.method) {
    case Attribution::Method::Exact:
      return knock_out_each(dense, pairs, attribution, means);
    case Attribution::Method::Eap:
      break;
    case Attribution::Method::EapIgActivations:
      gradients.over_activations = true;
      [[fallthrough]];
    case Attribution::Method::EapIg:
      gradients.steps = attribution.steps;
      break;
    case Attribution::Method::Relp:
      gradients.rules = DenseRules::Relp;
      break;
    case Attribution::Method::Gim:
      gradients.rules = DenseRules::Gim;
      break;
  }
  return dense.attribute(pairs, gradients, means);
}

}  // namespace circuitsweep::testing
