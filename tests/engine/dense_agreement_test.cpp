// The engine against the dense float64 check, on every family and on the wide models.

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "engine/attribution.h"
#include "engine/dense_scores.h"
#include "engine/evaluation.h"
#include "engine/rig.h"
#include "support/dense.h"
#include "support/wide.h"

namespace circuitsweep::testing {
namespace {

constexpr double kTolerance = 3e-4;

// The dense check is slow and the same for every context.
template <class Compute>
auto once(const std::string& key, Compute compute) {
  static std::map<std::string, decltype(compute())> results;
  if (!results.contains(key)) results[key] = compute();
  return results[key];
}

std::vector<Circuit> varied_circuits(const Graph& graph) {
  std::vector<Circuit> circuits{Circuit::empty(graph), Circuit::full(graph)};
  for (const double density : {0.04, 0.15, 0.5, 0.85, 0.98})
    circuits.push_back(random_edge_circuit(graph, density, circuits.size()));
  for (const bool named : {false, true}) {
    for (const double density : {0.3, 0.8})
      circuits.push_back(random_node_circuit(graph, density, circuits.size(), named));
  }
  // With one edge fixed, by either direction, the nodes before it are not computed.
  for (const bool kept : {false, true}) {
    circuits.push_back(with_edges(kept ? Circuit::empty(graph) : Circuit::full(graph),
                                  {{graph.mlp(0), graph.head_input(1, 1, Port::K)}}, kept));
  }
  return circuits;
}

// ‖actual - expected‖ / ‖expected‖
double relative_error(const std::vector<std::int64_t>& actual, const std::vector<double>& expected) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(static_cast<double>(actual.at(i)) * kScoreQuantum - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

TEST_P(EveryFamily, ReferenceRunsMatch) {
  const DenseModel dense(model_folder(family()));
  const std::vector<Pair> pairs = random_pairs({.count = 6, .seed = 1, .max_length = 50});
  const DenseValues clean = dense.clean_metrics(pairs, kAllMetrics);
  const DenseValues corrupted = dense.corrupted_metrics(pairs, kAllMetrics);
  for_each_context(Precision::Float32, [&](engine::Context& context) {
    const Reference reference = engine::run_reference(context, pairs);
    expect_near(engine::unpatched_metrics(context, *reference, Side::Clean, kAllMetrics), clean, kTolerance);
    expect_near(engine::unpatched_metrics(context, *reference, Side::Corrupted, kAllMetrics), corrupted,
                kTolerance);
  });
}

TEST_P(EveryFamily, EveryInterventionMatches) {
  for_each_context(Precision::Float32, [](engine::Context& context) {
    const DenseModel dense(model_folder(family()));
    std::vector<Pair> pairs = random_pairs({.count = 5, .seed = 2});
    pairs.push_back(pairs.front());  // shares every row
    const std::vector<Circuit> circuits = varied_circuits(Graph::of(context.model()));
    const Reference reference = engine::run_reference(context, pairs);
    for (const auto& [name, intervention] : kInterventions) {
      // Each kind of mean option is met by one of the two directions.
      const MeanOptions options{.over_corrupted = intervention.fixes_circuit,
                                .align_end = intervention.fixes_circuit};
      const auto expected = once(std::string(family()) + std::string(name), [&] {
        return dense.evaluate(pairs, circuits, intervention, kAllMetrics, {{}, options});
      });
      const std::optional<Means> means = means_for(context, *reference, intervention.fill, options);
      const auto actual =
          engine::evaluate(context, *reference, circuits, intervention, kAllMetrics, pointer_to(means));
      for (std::size_t circuit = 0; circuit < circuits.size(); ++circuit) {
        SCOPED_TRACE(std::string(name) + ", circuit " + std::to_string(circuit));
        expect_near(actual[circuit], expected[circuit], kTolerance);
      }
    }
  });
}

TEST_P(EveryFamily, AttributionMatches) {
  for_each_context(Precision::Float32, [](engine::Context& context) {
    const DenseModel dense(model_folder(family()));
    std::vector<Pair> pairs = random_pairs({.count = 3, .seed = 3, .max_length = 24});
    pairs.push_back(pairs.front());
    const Reference reference = engine::run_reference(context, pairs);
    using enum Attribution::Method;
    const auto cases =
        std::to_array<Attribution>({{Eap},
                                    {EapIg, 1},
                                    {EapIg, 8},
                                    {EapIg, 9},
                                    {EapIg, 2, Metric::ProbDiff},
                                    {EapIg, 3, Metric::Kl},
                                    {EapIgActivations, 2},
                                    {.method = Eap, .against = Fill::Zero},
                                    {.method = EapIg, .steps = 2, .against = Fill::MeanPositional},
                                    {Relp},
                                    {Gim}});
    for (const auto [i, attribution] : std::views::enumerate(cases)) {
      const auto expected = once(std::string(family()) + std::to_string(i),
                                 [&] { return dense_scores(dense, pairs, attribution); });
      const std::optional<Means> means = means_for(context, *reference, attribution.against);
      EXPECT_LT(
          relative_error(engine::attribute(context, *reference, attribution, pairs.size(), pointer_to(means)),
                         expected),
          kTolerance)
          << "case " << i;
    }
  });
}

TEST_P(EveryFamily, ExactMatches) {
  for_each_context(Precision::Float32, [](engine::Context& context) {
    const DenseModel dense(model_folder(family()));
    const std::vector<Pair> pairs = random_pairs({.count = 1, .seed = 5, .difference = Difference::Early});
    const Reference reference = engine::run_reference(context, pairs);
    constexpr auto kExact = Attribution::Method::Exact;
    for (const Attribution& whole :
         {Attribution{kExact}, Attribution{kExact, 1, Metric::Kl, Fill::Zero, Level::Node}}) {
      const auto expected = once(std::string(family()) + (whole.level == Level::Node ? "n" : "e"),
                                 [&] { return dense_scores(dense, pairs, whole); });
      Attribution early = whole;
      Attribution late = whole;
      early.end_member = late.first_member = 7;
      std::vector<std::int64_t> scores = engine::attribute(context, *reference, early, pairs.size(), nullptr);
      std::ranges::transform(scores, engine::attribute(context, *reference, late, pairs.size(), nullptr),
                             scores.begin(), std::plus{});
      EXPECT_LT(relative_error(scores, expected), kTolerance);
    }
  });
}

TEST_P(EveryFamily, BFloat16StaysNear) {
  for_each_context(Precision::BFloat16, [](engine::Context& context) {
    const DenseModel dense(model_folder(family()));
    const std::vector<Pair> pairs = random_pairs({.count = 4, .seed = 4});
    const std::array metrics{Metric::LogitDiff, Metric::ProbDiff};
    const std::vector<Circuit> circuits{random_edge_circuit(Graph::of(context.model()), 0.6, 5)};
    const Reference reference = engine::run_reference(context, pairs);
    expect_near(engine::evaluate(context, *reference, circuits, {}, metrics, nullptr)[0],
                dense.evaluate(pairs, circuits, {}, metrics)[0], 0.2);
    for (const Metric metric : metrics) {
      EXPECT_LT(relative_error(engine::attribute(context, *reference, {.steps = 2, .metric = metric},
                                                 pairs.size(), nullptr),
                               dense.attribute(pairs, {metric, 2})),
                0.2);
    }
  });
}

TEST(Cuda, MatchesOnTheWidestRows) {
  if (!have_gpu()) GTEST_SKIP() << "no GPU";
  const DenseModel dense(model_folder(kWidestModel));
  const std::vector<Pair> pairs = random_pairs({.count = 1, .seed = 6, .max_length = 5});
  const std::vector<Circuit> circuits{random_edge_circuit(Graph::of(dense.architecture()), 0.6, 5)};
  Engine engine(tiny_weights(kWidestModel, Precision::Float32, {DeviceKind::Cuda}), 1);
  const Reference reference = engine.run_reference(pairs);
  expect_near(engine.evaluate(reference, circuits, {}, kAllMetrics)[0],
              dense.evaluate(pairs, circuits, {}, kAllMetrics)[0], kTolerance);
  EXPECT_LT(relative_error(engine.attribute(reference, {.method = Attribution::Method::Eap}, pairs.size()),
                           dense.attribute(pairs, {Metric::LogitDiff, 0})),
            kTolerance);
}

}  // namespace
}  // namespace circuitsweep::testing
