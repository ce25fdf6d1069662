#include "engine/attribution.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>

#include "circuit/edges.h"
#include "engine/answer_runs.h"
#include "engine/edge_products.h"
#include "engine/neuron_scores.h"
#include "engine/quantize.h"

namespace circuitsweep::engine {
namespace {

// What sets one gradient method apart from another.
struct Recipe {
  std::vector<float> clean_weights;  // of the path's steps
  bool starts_at_reference = false;  // the first step is one of the reference runs
  bool path_per_depth = false;       // if false, one path at the embedding scores every edge
  BackwardRules rules = {};
  bool of_neurons = false;
};

std::vector<float> riemann_steps(int steps) {
  if (steps < 1) throw std::invalid_argument("eap-ig needs at least one step");
  std::vector<float> weights(steps);
  for (int k = 0; k < steps; ++k) weights[k] = static_cast<float>(k) / static_cast<float>(steps);
  return weights;
}

Recipe recipe_of_method(const Attribution& attribution, bool is_real_run) {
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
              .starts_at_reference = is_real_run && attribution.steps <= kStepsInRound};
    case Attribution::Method::EapIgActivations:
      return {.clean_weights = riemann_steps(attribution.steps), .path_per_depth = true};
    case Attribution::Method::Exact:
      break;
  }
  throw std::logic_error("this method takes no gradients");
}

Recipe recipe_of(const Attribution& attribution, bool shifted) {
  Recipe recipe =
      recipe_of_method(attribution, FixedRun{.fill = attribution.against, .shifted = shifted}.is_real_run());
  recipe.of_neurons = attribution.level == Level::Neuron;
  return recipe;
}

struct AttributionBuffers {
  AttributionBuffers(Arena& arena, const Architecture& model, const Tuning& tuning, const GradientPlan& plan)
      : sums(arena, model, plan),
        neurons(plan.of_neurons ? std::optional(NeuronScratch(arena, model, plan.rows)) : std::nullopt),
        tapes(arena.overlay<Tapes>(model, plan)) {
    // The tapes are no longer needed when the edge products start, so the two share their memory.
    if (!plan.of_neurons) expansion = arena.overlay<ExpansionBuffers>(model, tuning, plan.rows);
  }

  DestinationGradients sums;
  std::optional<NeuronScratch> neurons;
  Tapes tapes;
  std::optional<ExpansionBuffers> expansion;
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
          .keep_hidden = computed > 0,
          .of_neurons = recipe.of_neurons};
}

// Gives up speed until the plan fits in memory. That is needed only if a single pair exceeds
// attribution_rows.
GradientPlan fitted(const Architecture& model, const Tuning& tuning, GradientPlan plan) {
  if (workspace_bytes(model, tuning, plan) > tuning.pass_bytes) plan.steps_at_once = 1;
  if (workspace_bytes(model, tuning, plan) > tuning.pass_bytes) plan.keep_hidden = false;
  return plan;
}

// The plan of the first round, which is the longest.
GradientPlan largest_plan(const Architecture& model, const Attribution& attribution, bool shifted,
                          std::int64_t rows) {
  const Recipe recipe = recipe_of(attribution, shifted);
  return fastest_plan(model, recipe, rounds_of(recipe).front(), rows);
}

std::vector<std::int64_t> to_scores(const Graph& graph, bool of_neurons, const Tensor& total,
                                    double divisor) {
  const Tensor host = on_host(total);
  const auto* sums = host.const_data_ptr<double>();
  std::vector<std::int64_t> scores(host.numel());
  const auto score = [&](std::size_t index) {
    scores[index] = quantize(sums[index] / divisor, kScoreQuantum, "an attribution score");
  };
  if (of_neurons) {
    std::ranges::for_each(std::views::iota(0UZ, scores.size()), score);
  } else {
    for_each_edge(graph, [&](int source, int destination) { score(graph.entry(source, destination)); });
  }
  return scores;
}

// Adds one round of a batch's paths to the edges' `total`. The path of `work` is at the embedding.
void add_edge_scores(Context& context, Readout& readout, GradientWork work, bool path_per_depth,
                     const ExpansionBuffers& buffers, const Tensor& total) {
  const Depth last = Depth::last(context.model());
  for (Depth& depth = work.path.depth; depth <= (path_per_depth ? last : Depth::embedding());
       depth = depth.next()) {
    sum_gradients(context, readout, work);
    add_edge_products(context, work, path_per_depth ? depth : last, buffers, total);
  }
}

std::vector<std::int64_t> attribute_by_gradients(Context& context, const ReferenceRuns& reference,
                                                 const Attribution& attribution, std::size_t population,
                                                 const FixedRun& fixed) {
  const Architecture& model = context.model();
  const Graph graph = Graph::of(model);
  const Recipe recipe = recipe_of(attribution, fixed.shifted);
  const BatchOptions options{.fixed = fixed, .sharing = Sharing::WithinBranches};

  Readout readout(context, reference, {&attribution.metric, 1});
  const Tensor total = recipe.of_neurons
                           ? context.blank({model.layers, model.d_mlp}, at::kDouble)
                           : context.blank({graph.sources(), graph.destinations()}, at::kDouble);
  zero(total);
  for (const Range targets :
       split_evenly(rows_by_target(reference, options),
                    attribution_rows(model, context.tuning, attribution, fixed.shifted))) {
    const TokenBatch batch = TokenBatch::of(context, reference, targets, options);
    for (const Range round : rounds_of(recipe)) {
      const GradientPlan plan =
          fitted(model, context.tuning, fastest_plan(model, recipe, round, batch.tokens.rows));
      const auto buffers = context.workspace.lay_out<AttributionBuffers>(model, context.tuning, plan);
      const GradientWork work{
          .batch = batch,
          .path = {.depth = Depth::embedding(), .clean_weights = round.of(recipe.clean_weights)},
          .rules = recipe.rules,
          .plan = plan,
          .tapes = buffers.tapes,
          .sums = buffers.sums};
      if (recipe.of_neurons) {
        const FixedNeurons neurons(context, reference, batch, fixed, *buffers.neurons);
        add_neuron_scores(context, readout, work, recipe.path_per_depth, neurons, total);
      } else {
        add_edge_scores(context, readout, work, recipe.path_per_depth, *buffers.expansion, total);
      }
    }
  }
  const double share = recipe.of_neurons ? recipe.rules.mlp_share(model) : 1;
  return to_scores(graph, recipe.of_neurons, total,
                   share * static_cast<double>(recipe.clean_weights.size() * population));
}

}  // namespace

std::int64_t attribution_rows(const Architecture& model, const Tuning& tuning, const Attribution& attribution,
                              bool shifted) {
  GradientPlan plan = largest_plan(model, attribution, shifted, 0);
  plan.rows = std::max<std::int64_t>(tuning.pass_rows / plan.steps_at_once, 1);
  while (plan.rows > 1 && workspace_bytes(model, tuning, plan) > tuning.pass_bytes)
    plan.rows = plan.rows * 15 / 16;
  return plan.rows;
}

std::int64_t attribution_bytes(const Architecture& model, const Tuning& tuning,
                               const Attribution& attribution, bool shifted, std::int64_t rows) {
  return workspace_bytes(model, tuning,
                         fitted(model, tuning, largest_plan(model, attribution, shifted, rows)));
}

std::vector<std::int64_t> attribute(Context& context, const ReferenceRuns& reference,
                                    const Attribution& attribution, std::size_t population,
                                    const Means* means) {
  require_gradient(attribution.metric);
  if (attribution.against == Fill::Clean)
    throw std::invalid_argument("attribution against the clean run is zero");
  const auto score_part =
      attribution.method == Attribution::Method::Exact ? attribute_exactly : attribute_by_gradients;
  std::vector<std::int64_t> scores;
  for (const ReferenceRuns& part : runs_for(context, reference, {&attribution.metric, 1})) {
    const std::vector<std::int64_t> more = score_part(context, part, attribution, population,
                                                      FixedRun::of(part.pairs, attribution.against, means));
    scores.resize(more.size());
    for (const auto [sum, score] : std::views::zip(scores, more)) {
      if (__builtin_add_overflow(sum, score, &sum))
        throw NumericError("an attribution score is too large to sum exactly");
    }
  }
  return scores;
}

}  // namespace circuitsweep::engine
