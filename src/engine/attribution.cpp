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

// Each step's norm terms are kept until the product with Δ, so longer paths take several rounds.
constexpr int kStepsInRound = 8;

// The expansion overlays the tape, which is spent by then.
struct Buffers {
  Buffers(Arena& arena, const Architecture& model, const Tuning& tuning, const GradientPlan& plan)
      : gradients(arena, model, plan),
        start(arena.mark()),
        tape(arena, model, plan),
        expansion(arena.rewind(start), model, tuning, plan.rows) {}

  DestinationGradients gradients;
  std::int64_t start;
  Tape tape;
  ExpansionBuffers expansion;
};

std::int64_t bytes_of(const Architecture& model, const Tuning& tuning, const GradientPlan& plan) {
  return measure<Buffers>(at::kFloat, model, tuning, plan);
}

// The fastest plan that fits. Only a single long pair needs any but the first.
GradientPlan plan_for(const Architecture& model, const Tuning& tuning, int steps, std::int64_t rows) {
  for (const GradientPlan plan :
       {GradientPlan{rows, steps, steps, true}, GradientPlan{rows, steps, 1, true}}) {
    if (bytes_of(model, tuning, plan) <= tuning.pass_bytes) return plan;
  }
  return {rows, steps, 1, false};
}

std::vector<float> path_of(const Attribution& attribution) {
  if (attribution.method == Attribution::Method::Eap) return {1};
  if (attribution.steps < 1) throw std::invalid_argument("eap-ig needs at least one step");
  std::vector<float> path(attribution.steps);
  for (int k = 0; k < attribution.steps; ++k)
    path[k] = static_cast<float>(k) / static_cast<float>(attribution.steps);
  return path;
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

std::int64_t attribution_rows(const Architecture& model, const Tuning& tuning, int steps) {
  steps = std::min(steps, kStepsInRound);
  std::int64_t rows = std::max<std::int64_t>(tuning.pass_rows / steps, 1);
  while (rows > 1 && bytes_of(model, tuning, {rows, steps, steps, true}) > tuning.pass_bytes)
    rows = rows * 15 / 16;
  return rows;
}

std::int64_t attribution_bytes(const Architecture& model, const Tuning& tuning, int steps,
                               std::int64_t rows) {
  return bytes_of(model, tuning, plan_for(model, tuning, std::min(steps, kStepsInRound), rows));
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
  const std::vector<Range> rounds = split_evenly(std::vector<std::int64_t>(path.size(), 1), kStepsInRound);
  const std::int64_t most_rows =
      attribution_rows(model, context.tuning, static_cast<int>(rounds.front().count));

  Readout readout(context, reference, {&attribution.metric, 1});
  const Tensor total =
      at::zeros({graph.sources(), graph.destinations()}, at::device(context.device()).dtype(at::kDouble));
  for (const Range range : split_into_parts(reference, filling, Sharing::None, most_rows)) {
    const Part part(context, reference, range, filling, Sharing::None);
    for (const Range round : rounds) {
      const GradientPlan plan =
          plan_for(model, context.tuning, static_cast<int>(round.count), part.tokens.rows);
      const auto buffers = context.workspace.lay_out<Buffers>(model, context.tuning, plan);
      for (const Range served : sublayers_by_path(model, attribution)) {
        const Path points{static_cast<int>(served.first), std::span(path).subspan(round.first, round.count)};
        sum_gradients(context, part, readout, points, plan, buffers.tape, buffers.gradients);
        add_edge_products(context, part, buffers.gradients, plan.steps, served, buffers.expansion, total);
      }
    }
  }
  return to_scores(graph, total, static_cast<double>(path.size() * population));
}

}  // namespace circuitsweep::engine
