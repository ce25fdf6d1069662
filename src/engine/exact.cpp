#include "engine/exact.h"

#include <algorithm>

#include "engine/evaluation.h"
#include "engine/fixed_point.h"

namespace circuitsweep::engine {
namespace {

std::vector<Knockout> members_of(const Graph& graph, const Attribution& attribution) {
  std::vector<Knockout> members;
  std::size_t passed = 0;
  const auto add = [&](int destination, int first_source, int end_source) {
    const std::size_t end = passed + end_source - first_source;
    for (std::size_t i = std::max(passed, attribution.first_member);
         i < std::min(end, attribution.end_member); ++i) {
      members.push_back({first_source + static_cast<int>(i - passed), destination});
    }
    passed = end;
  };
  if (attribution.level == Level::Node) {
    add(Knockout::kEverywhere, 1, graph.sources());
  } else {
    for (int destination = 0; destination < graph.destinations(); ++destination)
      add(destination, 0, graph.reach(destination));
  }
  return members;
}

}  // namespace

double exact_passes(const Graph& graph, const Attribution& attribution) {
  double sources_after = 0;
  for (const Knockout member : members_of(graph, attribution)) {
    const bool node = member.destination == Knockout::kEverywhere;
    sources_after += graph.sources() - (node ? member.source : graph.node_of(member.destination));
  }
  return sources_after / graph.sources();
}

std::vector<std::int64_t> attribute_exactly(Context& context, const ReferenceRuns& reference,
                                            const Attribution& attribution, std::size_t population,
                                            const Means* means) {
  constexpr std::size_t kMembersAtOnce = 1024;  // whose values are held
  const Graph graph = Graph::of(context.model());
  const std::span<const Metric> metric(&attribution.metric, 1);
  const std::vector<double> clean =
      unpatched_metrics(context, reference, reference.clean_rows, metric).front();
  const double weight = (attribution.metric == Metric::Kl ? -1.0 : 1.0) / static_cast<double>(population);
  const std::vector<Knockout> members = members_of(graph, attribution);

  std::vector<std::int64_t> scores(graph.entries());
  for (std::size_t first = 0; first < members.size(); first += kMembersAtOnce) {
    const auto some = std::span(members).subspan(first, std::min(kMembersAtOnce, members.size() - first));
    const auto schedule = [&](std::size_t i) { return compile(context.model(), some[i]); };
    const auto values = run_schedules(context, reference, some.size(), schedule, {attribution.against, means},
                                      Base::Prompt, metric);
    for (std::size_t i = 0; i < some.size(); ++i) {
      double lost = 0;
      for (std::size_t pair = 0; pair < clean.size(); ++pair) lost += clean[pair] - values[i].front()[pair];
      const int destination =
          some[i].destination == Knockout::kEverywhere ? graph.logits() : some[i].destination;
      scores[graph.entry(some[i].source, destination)] =
          to_fixed_point(weight * lost, kScoreStep, "an attribution score");
    }
  }
  return scores;
}

}  // namespace circuitsweep::engine
