#include "results/circuits.h"

#include <stdexcept>
#include "circuit/edges.h"
#include "circuit/variants.h"
#include "plan/match.h"

namespace circuitsweep {
namespace {

Scores stored_scores(const Graph& graph, Level level, std::span<const std::int64_t> sums) {
  const auto score = [](std::int64_t sum) { return static_cast<double>(sum) * kScoreQuantum; };
  const auto all = sums | std::views::transform(score);
  if (level == Level::Edge) return {.graph = graph, .edges = {std::from_range, all}};
  if (level == Level::Neuron) return {.graph = graph, .neurons = {std::from_range, all}};
  // The engine returns a node's score in the place of the node's edge to the logits.
  Scores scores{.graph = graph};
  for (int node = 0; node < graph.sources(); ++node)
    scores.nodes.push_back(score(sums[graph.entry(node, graph.logits())]));
  return scores;
}

Scores trained_scores(const Graph& graph, const TrainedScores& source, std::span<const std::int64_t> sums) {
  Scores scores = stored_scores(graph, source.settings.level, sums);
  if (!source.is_acdc()) return scores;
  for_each_edge(graph, [&](int from, int to) {
    double& score = scores.edges[graph.entry(from, to)];
    if (score == 0) score = kUnlisted;
  });
  return scores;
}

Circuit anchor_circuit(const Graph& graph, Anchor anchor) {
  if (anchor == Anchor::NoNeurons || anchor == Anchor::AllNeurons)
    return Circuit::of_neurons(graph, std::vector(graph.neurons(), anchor == Anchor::AllNeurons));
  return anchor == Anchor::Full ? Circuit::full(graph) : Circuit::empty(graph);
}

}  // namespace

Scores make_scores(const Plan& plan, Index<ScoreSource> index, std::span<const std::int64_t> sums) {
  const Graph& graph = plan.scores[index].graph;
  return match(
      plan.scores[index].origin,
      [&](const DiscoveredScores& source) { return stored_scores(graph, source.attribution.level, sums); },
      [&](const TrainedScores& source) { return trained_scores(graph, source, sums); },
      [&](EqualScores) { return magnitude_scores(graph, std::vector(graph.sources(), 1.0)); },
      [](const ScoreFile* file) { return file->scores; },
      [&](MagnitudeScores source) {
        return magnitude_scores(graph, plan.inputs->models[source.model].magnitudes);
      },
      [&](RandomScores source) {
        return (source.neurons ? random_neuron_scores : random_scores)(graph, source.seed);
      });
}

const Order& TrialCircuits::order_of(const RankedCircuit& ranked) {
  const std::tuple key(ranked.scores, ranked.level, ranked.ranking);
  if (const Order* held = orders_.find(key)) return *held;
  Order order = rank(scores_of_(ranked.scores), ranked.level, ranked.ranking);
  const std::size_t bytes = std::span(order.members).size_bytes();
  return orders_.insert(key, std::move(order), bytes);
}

Circuit TrialCircuits::of(const Trial& trial) {
  const Graph graph = plan_.graph(plan_.samples[plan_.conditions[trial.condition].sample].site.model);
  Circuit circuit = match(
      trial.circuit, [&](Anchor anchor) { return anchor_circuit(graph, anchor); },
      [](PatchedSlice) -> Circuit { throw std::logic_error("a slice is no circuit"); },
      [](const CircuitFile* file) { return file->circuit; },
      [&](const RankedCircuit& ranked) { return top(order_of(ranked), ranked.count); });
  return match(
      trial.edit, [&](std::monostate) { return std::move(circuit); },
      [&](RandomOfSameSize random) { return random_like(circuit, random.seed); },
      [&](WithoutMember without) {
        const std::vector<std::uint32_t> members = members_of(circuit);
        return without.position < members.size() ? without_member(circuit, members[without.position])
                                                 : Circuit::empty(graph);
      });
}

}  // namespace circuitsweep
