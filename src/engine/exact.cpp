#include <algorithm>
#include <ranges>

#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "engine/quantize.h"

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

}  // namespace

double exact_passes(const Graph& graph, const Attribution& attribution) {
  double sources_after = 0;
  for (const Knockout member : members_of(graph, attribution)) {
    sources_after +=
        graph.sources() - (member.destination ? graph.node_of(*member.destination) : member.source);
  }
  return sources_after / graph.sources();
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
    const auto schedule = [&](std::size_t i) { return compile(context.model(), some[i]); };
    const auto values =
        run_schedules(context, reference, some.size(), schedule, fixed, BaseRun::Unpatched, metric);
    for (const auto [member, knocked_out] : std::views::zip(some, values)) {
      double lost = 0;
      for (std::size_t pair = 0; pair < clean.size(); ++pair) lost += clean[pair] - knocked_out.front()[pair];
      scores[graph.entry(member.source, member.destination.value_or(graph.logits()))] =
          quantize(weight * lost, kScoreQuantum, "an attribution score");
    }
  }
  return scores;
}

}  // namespace circuitsweep::engine
