#include <algorithm>
#include <ranges>

#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "engine/quantize.h"
#include "engine/readout.h"

namespace circuitsweep::engine {
namespace {

// The members from attribution.first_member up to attribution.end_member.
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
  }
  return members;
}

// Gives each member's metric [1, pairs], on the device. The edges into one destination recompute the same
// nodes, so one idle pass serves them all.
std::vector<Tensor> measure_knockouts(Context& context, const ReferenceRuns& reference,
                                      std::span<const Knockout> members, const FixedRun& fixed,
                                      Metric metric) {
  const BatchOptions options{.fixed = fixed, .sharing = Sharing::CommonStarts, .base = BaseRun::Unpatched};
  BatchOptions idle_options = options;
  idle_options.idle = true;
  const auto schedule = [&](Knockout member) { return compile(context.model(), member); };
  const Tensor clean = context.blank({std::ssize(reference.pairs), context.model().d_model});
  gather_final(context, reference.activations, reference.rows.clean, clean);

  Readout readout(context, reference, {&metric, 1});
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
  return {.count = members.size(), .passes = sources_after / graph.sources()};
}

std::vector<std::int64_t> attribute_exactly(Context& context, const ReferenceRuns& reference,
                                            const Attribution& attribution, std::size_t population,
                                            const FixedRun& fixed) {
  constexpr std::int64_t kMembersAtOnce = 1024;  // bounds the memory of their per-pair values
  const Graph graph = Graph::of(context.model());
  const std::span<const Metric> metric(&attribution.metric, 1);
  const std::vector<double> clean =
      unpatched_metrics(context, reference, reference.rows.clean, metric).front();
  const double weight = traits(attribution.metric).sign / static_cast<double>(population);
  const std::vector<Knockout> members = members_of(graph, attribution);

  std::vector<std::int64_t> scores(graph.entries());
  for (const auto some : members | std::views::chunk(kMembersAtOnce)) {
    const std::vector<Tensor> values = measure_knockouts(context, reference, some, fixed, attribution.metric);
    for (const auto [member, value] : std::views::zip(some, values)) {
      const MetricValues knocked_out = to_metric_values(value);
      double lost = 0;
      for (std::size_t pair = 0; pair < clean.size(); ++pair) lost += clean[pair] - knocked_out.front()[pair];
      scores[graph.entry(member.source, member.destination.value_or(graph.logits()))] =
          quantize(weight * lost, kScoreQuantum, "an attribution score");
    }
  }
  return scores;
}

}  // namespace circuitsweep::engine
