#include "engine/attribution.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <stdexcept>

#include "circuit/edges.h"
#include "engine/edge_products.h"
#include "engine/exact.h"
#include "engine/fixed_point.h"

namespace circuitsweep::engine {
namespace {

// The expansion overlays the tapes, which are spent by then.
struct Buffers {
  Buffers(Arena& arena, const Architecture& model, const Tuning& tuning, const GradientPlan& plan)
      : gradients(arena, model, plan),
        tapes(arena, model, plan),
        expansion(arena.rewind(tapes.start), model, tuning, plan.rows) {}

  DestinationGradients gradients;
  Tapes tapes;
  ExpansionBuffers expansion;
};

std::int64_t bytes_of(const Architecture& model, const Tuning& tuning, const GradientPlan& plan) {
  return measure<Buffers>(at::kFloat, model, tuning, plan);
}

// For a round of `steps`. `eap` is taken at the clean run, and `eap-ig` starts at the corrupted one.
GradientPlan fastest_plan(const Architecture& model, const Attribution& attribution, int steps,
                          std::int64_t rows) {
  const bool from_corrupted = attribution.method == Attribution::Method::EapIg &&
                              attribution.against == Fill::Corrupted && attribution.steps <= kStepsInRound;
  const bool known =
      tape_is_recoverable(model) && (attribution.method == Attribution::Method::Eap || from_corrupted);
  const int computed = known ? steps - 1 : steps;
  return {rows, steps, known, std::max(computed, 1), computed > 0};
}

// Only a single long pair needs to give up any speed.
GradientPlan fitted(const Architecture& model, const Tuning& tuning, GradientPlan plan) {
  if (bytes_of(model, tuning, plan) > tuning.pass_bytes) plan.steps_at_once = 1;
  if (bytes_of(model, tuning, plan) > tuning.pass_bytes) plan.keep_hidden = false;
  return plan;
}

std::vector<float> path_of(const Attribution& attribution) {
  if (attribution.method == Attribution::Method::Eap) return {1};
  if (attribution.steps < 1) throw std::invalid_argument("eap-ig needs at least one step");
  std::vector<float> path(attribution.steps);
  for (int k = 0; k < attribution.steps; ++k)
    path[k] = static_cast<float>(k) / static_cast<float>(attribution.steps);
  return path;
}

std::vector<Range> rounds_of(const Attribution& attribution) {
  return split_evenly(std::vector<std::int64_t>(path_of(attribution).size(), 1), kStepsInRound);
}

GradientPlan largest_plan(const Architecture& model, const Attribution& attribution, std::int64_t rows) {
  return fastest_plan(model, attribution, static_cast<int>(rounds_of(attribution).front().count), rows);
}

// For each path, which starts at the first of them, the sublayers whose edges it scores.
std::vector<Range> sublayers_by_path(const Architecture& model, const Attribution& attribution) {
  const std::size_t count = 2 * model.layers + 1;
  if (attribution.method != Attribution::Method::EapIgActivations) return {{0, count}};
  return split_evenly(std::vector<std::int64_t>(count, 1), 1);
}

std::vector<std::int64_t> to_scores(const Graph& graph, const Tensor& total, double divisor) {
  const Tensor host = total.cpu();
  const auto* sums = host.const_data_ptr<double>();
  std::vector<std::int64_t> scores(graph.entries());
  for_each_edge(graph, [&](int source, int destination) {
    const std::size_t entry = graph.entry(source, destination);
    scores[entry] = to_fixed_point(sums[entry] / divisor, kScoreStep, "an attribution score");
  });
  return scores;
}

}  // namespace

std::int64_t attribution_rows(const Architecture& model, const Tuning& tuning,
                              const Attribution& attribution) {
  GradientPlan plan = largest_plan(model, attribution, 0);
  plan.rows = std::max<std::int64_t>(tuning.pass_rows / plan.steps_at_once, 1);
  while (plan.rows > 1 && bytes_of(model, tuning, plan) > tuning.pass_bytes) plan.rows = plan.rows * 15 / 16;
  return plan.rows;
}

std::int64_t attribution_bytes(const Architecture& model, const Tuning& tuning,
                               const Attribution& attribution, std::int64_t rows) {
  return bytes_of(model, tuning, fitted(model, tuning, largest_plan(model, attribution, rows)));
}

std::vector<std::int64_t> attribute(Context& context, const ReferenceRuns& reference,
                                    const Attribution& attribution, std::size_t population,
                                    const Means* means) {
  if (attribution.metric == Metric::Accuracy) throw std::invalid_argument("accuracy has no gradient");
  if (attribution.against == Fill::Clean)
    throw std::invalid_argument("attribution against the clean run is zero");
  if (attribution.method == Attribution::Method::Exact)
    return attribute_exactly(context, reference, attribution, population, means);
  const Architecture& model = context.model();
  const Graph graph = Graph::of(model);
  const Filling filling(attribution.against, means);
  const std::vector<float> path = path_of(attribution);
  const std::int64_t most_rows = attribution_rows(model, context.tuning, attribution);

  Readout readout(context, reference, {&attribution.metric, 1});
  const Tensor total =
      at::zeros({graph.sources(), graph.destinations()}, at::device(context.device()).dtype(at::kDouble));
  for (const Range range : split_evenly(rows_by_pair(reference, filling, Sharing::None), most_rows)) {
    const Part part(context, reference, range, filling, Sharing::None);
    for (const Range round : rounds_of(attribution)) {
      const GradientPlan plan =
          fitted(model, context.tuning,
                 fastest_plan(model, attribution, static_cast<int>(round.count), part.tokens.rows));
      const auto buffers = context.workspace.lay_out<Buffers>(model, context.tuning, plan);
      for (const Range served : sublayers_by_path(model, attribution)) {
        const Path points{static_cast<int>(served.first), std::span(path).subspan(round.first, round.count)};
        sum_gradients(context, part, readout, points, plan, buffers.tapes, buffers.gradients);
        add_edge_products(context, part, buffers.gradients, plan.steps, served, buffers.expansion, total);
      }
    }
  }
  return to_scores(graph, total, static_cast<double>(path.size() * population));
}

}  // namespace circuitsweep::engine
