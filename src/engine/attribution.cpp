#include "engine/attribution.h"

#include <algorithm>
#include <stdexcept>

#include "circuit/edges.h"
#include "engine/edge_products.h"
#include "engine/quantize.h"

namespace circuitsweep::engine {
namespace {

// What sets one gradient method apart from another.
struct Recipe {
  std::vector<float> clean_weights;  // of the path's steps
  bool starts_at_reference = false;  // the first step is one of the reference runs
  bool path_per_depth = false;       // if false, one path at the embedding scores every edge
  BackwardRules rules = {};
};

std::vector<float> riemann_steps(int steps) {
  if (steps < 1) throw std::invalid_argument("eap-ig needs at least one step");
  std::vector<float> weights(steps);
  for (int k = 0; k < steps; ++k) weights[k] = static_cast<float>(k) / static_cast<float>(steps);
  return weights;
}

Recipe recipe_of(const Attribution& attribution) {
  switch (attribution.method) {
    case Attribution::Method::Eap:
      return {.clean_weights = {1}, .starts_at_reference = true};
    case Attribution::Method::Relp:
      return {.clean_weights = {1}, .starts_at_reference = true, .rules = kRelpRules};
    case Attribution::Method::Gim:
      return {.clean_weights = {1}, .starts_at_reference = true, .rules = kGimRules};
    case Attribution::Method::EapIg:
      // Every round has the same plan, so the first step can be recovered only if there is one round.
      return {.clean_weights = riemann_steps(attribution.steps),
              .starts_at_reference =
                  attribution.against == Fill::Corrupted && attribution.steps <= kStepsInRound};
    case Attribution::Method::EapIgActivations:
      return {.clean_weights = riemann_steps(attribution.steps), .path_per_depth = true};
    case Attribution::Method::Exact:
      break;
  }
  throw std::logic_error("this method takes no gradients");
}

// The tapes are no longer needed when the edge products start, so the two share their memory.
struct AttributionBuffers {
  AttributionBuffers(Arena& arena, const Architecture& model, const Tuning& tuning, const GradientPlan& plan)
      : sums(arena, model, plan),
        tapes(arena.overlay<Tapes>(model, plan)),
        expansion(arena.overlay<ExpansionBuffers>(model, tuning, plan.rows)) {}

  DestinationGradients sums;
  Tapes tapes;
  ExpansionBuffers expansion;
};

std::int64_t workspace_bytes(const Architecture& model, const Tuning& tuning, const GradientPlan& plan) {
  return measure<AttributionBuffers>(at::kFloat, model, tuning, plan);
}

std::vector<Range> rounds_of(const Recipe& recipe) {
  return split_evenly(std::vector<std::int64_t>(recipe.clean_weights.size(), 1), kStepsInRound);
}

GradientPlan fastest_plan(const Architecture& model, const Recipe& recipe, Range round, std::int64_t rows) {
  const auto steps = static_cast<int>(round.count);
  const bool recovers = recipe.starts_at_reference && tape_is_recoverable(model);
  const int computed = recovers ? steps - 1 : steps;
  return {.rows = rows,
          .steps = steps,
          .recovers_first_step = recovers,
          .steps_at_once = std::max(computed, 1),
          .keep_hidden = computed > 0};
}

// Gives up speed until the plan fits in memory. That is needed only if a single pair exceeds
// attribution_rows.
GradientPlan fitted(const Architecture& model, const Tuning& tuning, GradientPlan plan) {
  if (workspace_bytes(model, tuning, plan) > tuning.pass_bytes) plan.steps_at_once = 1;
  if (workspace_bytes(model, tuning, plan) > tuning.pass_bytes) plan.keep_hidden = false;
  return plan;
}

// The plan of the first round, which is the longest.
GradientPlan largest_plan(const Architecture& model, const Attribution& attribution, std::int64_t rows) {
  const Recipe recipe = recipe_of(attribution);
  return fastest_plan(model, recipe, rounds_of(recipe).front(), rows);
}

std::vector<std::int64_t> to_scores(const Graph& graph, const Tensor& total, double divisor) {
  const Tensor host = on_host(total);
  const auto* sums = host.const_data_ptr<double>();
  std::vector<std::int64_t> scores(graph.entries());
  for_each_edge(graph, [&](int source, int destination) {
    const std::size_t entry = graph.entry(source, destination);
    scores[entry] = quantize(sums[entry] / divisor, kScoreQuantum, "an attribution score");
  });
  return scores;
}

std::vector<std::int64_t> attribute_by_gradients(Context& context, const ReferenceRuns& reference,
                                                 const Attribution& attribution, std::size_t population,
                                                 const FixedRun& fixed) {
  const Architecture& model = context.model();
  const Graph graph = Graph::of(model);
  const Recipe recipe = recipe_of(attribution);
  const BatchOptions options{.fixed = fixed, .sharing = Sharing::None};
  const Depth last_path = recipe.path_per_depth ? Depth::last(model) : Depth::embedding();

  Readout readout(context, reference, {&attribution.metric, 1});
  const Tensor total = context.blank({graph.sources(), graph.destinations()}, at::kDouble);
  zero(total);
  for (const Range pairs : split_evenly(rows_by_pair(reference.pairs, reference.rows, options),
                                        attribution_rows(model, context.tuning, attribution))) {
    const TokenBatch batch = TokenBatch::of(context, reference, pairs, options);
    for (const Range round : rounds_of(recipe)) {
      const GradientPlan plan =
          fitted(model, context.tuning, fastest_plan(model, recipe, round, batch.tokens.rows));
      const auto buffers = context.workspace.lay_out<AttributionBuffers>(model, context.tuning, plan);
      for (Depth depth = Depth::embedding(); depth <= last_path; depth = depth.next()) {
        const GradientWork work{.batch = batch,
                                .path = {.depth = depth, .clean_weights = round.of(recipe.clean_weights)},
                                .rules = recipe.rules,
                                .plan = plan,
                                .tapes = buffers.tapes,
                                .sums = buffers.sums};
        sum_gradients(context, readout, work);
        add_edge_products(context, work, recipe.path_per_depth ? depth : Depth::last(model),
                          buffers.expansion, total);
      }
    }
  }
  return to_scores(graph, total, static_cast<double>(recipe.clean_weights.size() * population));
}

}  // namespace

std::int64_t attribution_rows(const Architecture& model, const Tuning& tuning,
                              const Attribution& attribution) {
  GradientPlan plan = largest_plan(model, attribution, 0);
  plan.rows = std::max<std::int64_t>(tuning.pass_rows / plan.steps_at_once, 1);
  while (plan.rows > 1 && workspace_bytes(model, tuning, plan) > tuning.pass_bytes)
    plan.rows = plan.rows * 15 / 16;
  return plan.rows;
}

std::int64_t attribution_bytes(const Architecture& model, const Tuning& tuning,
                               const Attribution& attribution, std::int64_t rows) {
  return workspace_bytes(model, tuning, fitted(model, tuning, largest_plan(model, attribution, rows)));
}

std::vector<std::int64_t> attribute(Context& context, const ReferenceRuns& reference,
                                    const Attribution& attribution, std::size_t population,
                                    const Means* means) {
  require_gradient(attribution.metric);
  if (attribution.against == Fill::Clean)
    throw std::invalid_argument("attribution against the clean run is zero");
  const FixedRun fixed = FixedRun::of(attribution.against, means);
  switch (attribution.method) {
    case Attribution::Method::Eap:
    case Attribution::Method::EapIg:
    case Attribution::Method::EapIgActivations:
    case Attribution::Method::Relp:
    case Attribution::Method::Gim:
      return attribute_by_gradients(context, reference, attribution, population, fixed);
    case Attribution::Method::Exact:
      return attribute_exactly(context, reference, attribution, population, fixed);
  }
  throw std::invalid_argument("there is no such attribution method");
}

}  // namespace circuitsweep::engine
