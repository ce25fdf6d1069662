#include "discover/members.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "circuit/edges.h"
#include "engine/quantize.h"

namespace circuitsweep::discover {

Members::Members(const Graph& graph, Level level) : graph_(graph), level_(level) {
  if (level == Level::Neuron) {
    entries_.assign_range(std::views::iota(0U, static_cast<std::uint32_t>(graph.neurons())));
    return;
  }
  for_each_edge(graph, [&](int source, int destination) {
    if (level == Level::Edge || (source != Graph::kInput && destination == graph.logits()))
      entries_.push_back(static_cast<std::uint32_t>(graph.entry(source, destination)));
  });
}

int Members::source(std::size_t member) const {
  return level_ == Level::Neuron ? graph_.mlp(static_cast<int>(member / graph_.d_mlp))
                                 : graph_.edge(entries_[member]).source;
}

std::vector<std::uint32_t> Members::all() const {
  return {std::from_range, std::views::iota(0U, static_cast<std::uint32_t>(size()))};
}

MemberMask Members::whole_mask(std::vector<float> weights) const {
  return {.members = all(), .weights = std::move(weights)};
}

MaskedRun Members::run(Engine& engine, const Reference& reference, const MemberMask& mask,
                       Metric metric) const {
  if (level_ == Level::Node) return run_nodes(engine, reference, mask, metric);
  if (level_ == Level::Neuron)
    return engine.run_masked_neurons(reference, {.neurons = mask.members, .weights = mask.weights}, metric);
  const auto entry = [&](std::uint32_t member) { return entries_[member]; };
  return engine.run_masked(
      reference,
      {.edges = {std::from_range, mask.members | std::views::transform(entry)}, .weights = mask.weights},
      metric);
}

MaskedRun Members::run_nodes(Engine& engine, const Reference& reference, const MemberMask& mask,
                             Metric metric) const {
  constexpr int kUnlisted = -1;
  std::vector<int> place(graph_.sources(), kUnlisted);  // by node: where the mask lists it
  for (const auto [index, member] : std::views::enumerate(mask.members))
    place[source(member)] = static_cast<int>(index);
  Mask edges;
  for_each_edge(graph_, [&](int from, int destination) {
    if (from != Graph::kInput && place[from] == kUnlisted) return;
    edges.edges.push_back(static_cast<std::uint32_t>(graph_.entry(from, destination)));
    edges.weights.push_back(from == Graph::kInput ? 1 : mask.weights[place[from]]);
  });
  MaskedRun run = engine.run_masked(reference, edges, metric);
  for (std::vector<float>& gradients : run.gradients) {
    std::vector<float> by_node(mask.members.size());
    for (const auto [entry, gradient] : std::views::zip(edges.edges, gradients)) {
      if (const int from = graph_.edge(entry).source; from != Graph::kInput) by_node[place[from]] += gradient;
    }
    gradients = std::move(by_node);
  }
  return run;
}

// Heads stay live around a circuit of neurons, so the empty one is not the corrupted run.
std::vector<double> Members::empty_values(Engine& engine, const Reference& reference, Metric metric) const {
  if (level_ != Level::Neuron) return engine.corrupted_metrics(reference, {&metric, 1}).front();
  const Circuit empty = Circuit::of_neurons(graph_, std::vector<bool>(size()));
  return engine.evaluate(reference, {&empty, 1}, Intervention(), {&metric, 1}).front().front();
}

// The values are shifted so that the least is 1, and scaled down if the greatest would not fit.
std::vector<std::int64_t> Members::scores(std::span<const double> values) const {
  constexpr double kWidestRange = 8192;
  const auto [least, greatest] = std::ranges::minmax(values);
  const double scale = std::min(1.0, kWidestRange / (greatest - least));
  std::vector<std::int64_t> table(level_ == Level::Neuron ? size() : graph_.entries());
  for (const auto [entry, value] : std::views::zip(entries_, values))
    table[entry] = engine::quantize(1 + (value - least) * scale, kScoreQuantum, "a learned score");
  return table;
}

std::vector<double> summed_gradients(const MaskedRun& run) {
  std::vector<double> sum(run.gradients.front().size());
  for (const std::vector<float>& of_pair : run.gradients)
    std::ranges::transform(sum, of_pair, sum.begin(), std::plus());
  return sum;
}

}  // namespace circuitsweep::discover
