#include <algorithm>
#include <ranges>

#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "engine/neuron_evaluation.h"
#include "engine/quantize.h"
#include "engine/readout.h"

namespace circuitsweep::engine {
namespace {

// The neurons from attribution.first_member up to attribution.end_member, if its members are neurons.
auto neurons_of(const Graph& graph, const Attribution& attribution) {
  const std::size_t end =
      attribution.level == Level::Neuron ? std::min(attribution.end_member, graph.neurons()) : 0;
  return std::views::iota(std::min(attribution.first_member, end), end);
}

// The same for edges and nodes.
std::vector<Knockout> members_of(const Graph& graph, const Attribution& attribution) {
  std::vector<Knockout> members;
  std::size_t passed = 0;
  const auto add = [&](std::optional<int> destination, int first_source, int end_source) {
    const std::size_t end = passed + end_source - first_source;
    for (std::size_t i = std::max(passed, attribution.first_member);
         i < std::min(end, attribution.end_member); ++i) {
      members.push_back({.source = first_source + static_cast<int>(i - passed), .destination = destination});
    }
    passed = end;
  };
  switch (attribution.level) {
    case Level::Edge:
      for (int destination = 0; destination < graph.destinations(); ++destination)
        add(destination, Graph::kInput, graph.reach(destination));
      break;
    case Level::Node:
      add(std::nullopt, Graph::kInput + 1, graph.sources());
      break;
    case Level::Neuron:  // see neurons_of
      break;
  }
  return members;
}

// Gives each member's metric [1, targets], on the device. The edges into one destination recompute the same
// nodes, so one idle pass serves them all.
std::vector<Tensor> measure_knockouts(Context& context, const ReferenceRuns& reference,
                                      std::span<const Knockout> members, const FixedRun& fixed,
                                      Readout& readout) {
  const BatchOptions options{.fixed = fixed, .sharing = Sharing::CommonStarts, .base = BaseRun::Unpatched};
  BatchOptions idle_options = options;
  idle_options.idle = true;
  const auto schedule = [&](Knockout member) { return compile(context.model(), member); };
  const Tensor clean = context.blank({std::ssize(reference.targets), context.model().d_model});
  gather_final(context, reference.activations, reference.rows.clean, clean);

  std::vector<Tensor> values;
  const auto same_destination = [](Knockout a, Knockout b) { return a.destination == b.destination; };
  for (const auto alike : members | std::views::chunk_by(same_destination)) {
    const Tensor idle = alike.front().destination
                            ? final_streams(context, reference, {schedule(alike.front())}, idle_options)
                            : Tensor();
    for (const auto some : alike | std::views::chunk(kCircuitsAtOnce)) {
      const Tensor finals = final_streams(context, reference,
                                          {std::from_range, some | std::views::transform(schedule)}, options);
      if (idle.defined()) {
        context.run(kernels::RemoveSharedErrors{.width = context.model().d_model,
                                                .streams = rows_of(finals),
                                                .job_stride = finals.stride(0),
                                                .idle = rows_of(idle),
                                                .clean = rows_of(clean)},
                    {.rows = finals.size(1), .jobs = finals.size(0)});
      }
      for (std::int64_t index = 0; index < finals.size(0); ++index)
        values.push_back(readout.measure(finals[index]));
    }
  }
  return values;
}

}  // namespace

ExactRuns exact_runs(const Graph& graph, const Attribution& attribution) {
  const std::vector<Knockout> members = members_of(graph, attribution);
  double sources_after = 0;
  for (const Knockout member : members) {
    sources_after +=
        graph.sources() - (member.destination ? graph.node_of(*member.destination) : member.source);
  }
  const auto neurons = neurons_of(graph, attribution);
  for (const std::size_t neuron : neurons)
    sources_after += graph.sources() - graph.head(static_cast<int>(neuron / graph.d_mlp), 0);
  return {.count = members.size() + neurons.size(), .passes = sources_after / graph.sources()};
}

std::vector<std::int64_t> attribute_exactly(Context& context, const ReferenceRuns& reference,
                                            const Attribution& attribution, std::size_t population,
                                            const FixedRun& fixed) {
  constexpr std::int64_t kMembersAtOnce = 1024;  // bounds the memory of their per-pair values
  const Graph graph = Graph::of(context.model());
  Readout readout(context, reference, {&attribution.metric, 1});
  const auto by_pair = [&](const Tensor& values) {
    return readout.by_pair(to_metric_values(values)).front();
  };
  const std::vector<double> clean = by_pair(readout.measure_unpatched(Side::Clean));
  const double weight = traits(attribution.metric).sign / static_cast<double>(population);
  const auto score_of = [&](const Tensor& values) {
    double lost = 0;
    for (const auto [before, after] : std::views::zip(clean, by_pair(values))) lost += before - after;
    return quantize(weight * lost, kScoreQuantum, "an attribution score");
  };

  std::vector<std::int64_t> scores(attribution.level == Level::Neuron ? graph.neurons() : graph.entries());
  const std::vector<Knockout> members = members_of(graph, attribution);
  for (const auto some : members | std::views::chunk(kMembersAtOnce)) {
    const std::vector<Tensor> values = measure_knockouts(context, reference, some, fixed, readout);
    for (const auto [member, value] : std::views::zip(some, values))
      scores[graph.entry(member.source, member.destination.value_or(graph.logits()))] = score_of(value);
  }
  const auto knockout = [&](std::size_t neuron) { return list_knockout(context.model(), neuron); };
  for (const auto some : neurons_of(graph, attribution) | std::views::chunk(kCircuitsAtOnce)) {
    const std::vector<NeuronLists> lists(std::from_range, some | std::views::transform(knockout));
    const Tensor finals = neuron_streams(context, reference, lists, fixed);
    for (const auto [index, neuron] : std::views::enumerate(some))
      scores[neuron] = score_of(readout.measure(finals[static_cast<std::int64_t>(index)]));
  }
  return scores;
}

}  // namespace circuitsweep::engine
