// Circuits, maps, scores and masks against the dense check, on the pairs of comparison.h.

#include <gmock/gmock.h>

#include <algorithm>
#include <format>
#include <ranges>
#include <set>
#include <utility>

#include "circuit/edges.h"
#include "engine/comparison.h"
#include "engine/evaluation.h"
#include "engine/map_pass.h"
#include "engine/removals.h"

namespace circuitsweep::testing {
namespace {

using enum Attribution::Method;

constexpr std::array kAblations{Fill::Zero, Fill::Mean, Fill::MeanPositional};
constexpr std::array kWholeAnswerMetrics{Metric::LogProb, Metric::LogProbDiff};
constexpr std::array kOneTokenMetrics{Metric::LogitDiff, Metric::ProbDiff, Metric::Kl};

// The dense check takes longest over edges, whose kernels meet the wide models in other tests.
constexpr Sampling kForEdges{.equal_pairs = 1, .wide_models = false, .slow_stride = 4};
constexpr Sampling kForNeurons{.equal_pairs = 2, .unequal_pairs = 1, .slow_stride = 4};

TEST(CpuAndCuda, UnpatchedRunsMatchAndTop1TakesBothValues) {
  std::set<double> top1_of_long_answers;
  for_each_comparison({.wide_models = false}, [&](Comparison& on) {
    const DenseValues clean = on.dense().clean_metrics(on.pairs(), kAllMetrics);
    on.expect_values(
        {clean, on.dense().corrupted_metrics(on.pairs(), kAllMetrics)},
        [](const ComparedBlock& block, std::span<const Metric> metrics) {
          return std::vector{
              engine::unpatched_metrics(block.context, *block.reference, Side::Clean, metrics),
              engine::unpatched_metrics(block.context, *block.reference, Side::Corrupted, metrics)};
        });
    for (const auto [pair, top1] : std::views::zip(on.pairs(), clean[std::to_underlying(Metric::Top1)])) {
      if (!pair.answers.empty()) top1_of_long_answers.insert(top1);
    }
  });
  EXPECT_THAT(top1_of_long_answers, ::testing::ElementsAre(0, 1));
}

Circuit draw_circuit(Comparison& on) {
  const std::uint64_t seed = on.random().next();
  if (on.below(2) == 0)
    return random_node_circuit(on.graph(), on.one_of(std::array{0.4, 0.9}), seed, /*named_positions=*/true);
  return random_edge_circuit(on.graph(), on.one_of(std::array{0.05, 0.2, 0.6, 0.9, 0.99}), seed);
}

TEST(CpuAndCuda, EveryInterventionMatchesOnAwkwardPairs) {
  for_each_comparison(kForEdges, [](Comparison& on) {
    for (const auto& [name, intervention] : kInterventions) {
      SCOPED_TRACE(name);
      std::vector circuits{draw_circuit(on)};
      // Between prompts of unequal length, a run with every edge fixed is neither of the reference runs.
      if (!is_ablation(intervention.fill))
        circuits.push_back(intervention.fixes_circuit ? Circuit::full(on.graph())
                                                      : Circuit::empty(on.graph()));
      on.expect_circuits_match(circuits, intervention);
    }
  });
}

TEST(CpuAndCuda, EveryInterventionMatchesOnNeurons) {
  constexpr std::array kDensities{0.0, 0.02, 0.5, 0.98, 1.0};
  std::size_t turn = 0;
  for_each_comparison(kForNeurons, [&](Comparison& on) {
    for (const auto& [name, intervention] : kInterventions) {
      const double density = kDensities[turn++ % kDensities.size()];
      SCOPED_TRACE(std::format("{}, density {}", name, density));
      const std::array circuits{random_neuron_circuit(on.graph(), density, on.random().next())};
      on.expect_circuits_match(circuits, intervention);
    }
  });
}

// Two cells of each map. They are often in one layer, and the engine then runs them together. No prompt has
// 12 tokens, and only some have 6.
std::vector<Slice> draw_slices(Comparison& on) {
  const std::vector<MapPosition> positions{-1,  -1,        -2,        -3,       -4,     -6,
                                           -12, "changed", "changed", "middle", "none", "answer"};
  std::vector<Slice> slices;
  for (const MapTraits& map : kMaps) {
    const auto add = [&](int layer) {
      slices.push_back({.map = map.value,
                        .layer = layer,
                        .head = on.below(on.graph().heads),
                        .position = on.one_of(positions)});
    };
    const int layer = on.below(on.graph().layers);
    add(layer);
    add(on.below(2) == 0 ? layer : on.below(on.graph().layers));
  }
  on.random().shuffle(slices);
  return slices;
}

TEST(CpuAndCuda, EveryMapMatches) {
  for_each_comparison({}, [](Comparison& on) {
    const std::vector<Slice> slices = draw_slices(on);
    std::string names;
    for (const auto [index, slice] : std::views::enumerate(slices)) {
      const auto position = std::visit([](const auto& at) { return std::format("{}", at); }, slice.position);
      names += std::format("\n{}: {}, layer {}, head {}, at {}", index, traits(slice.map).name, slice.layer,
                           slice.head, position);
    }
    SCOPED_TRACE(names);
    on.expect_values(on.dense().patch_slices(on.pairs(), slices, kAllMetrics),
                     [&](const ComparedBlock& block, std::span<const Metric> metrics) {
                       return engine::patch_slices(block.context, *block.reference, slices, metrics);
                     });
  });
}

// Half of the draws read whole answers, and half are against an ablation.
Attribution draw_attribution(Comparison& on, Attribution::Method method, Level level) {
  Attribution attribution{
      .method = method,
      .steps = 2,
      .metric = on.below(2) == 0 ? on.one_of(kWholeAnswerMetrics) : on.one_of(kOneTokenMetrics),
      .against = on.below(2) == 0 ? Fill::Corrupted : on.one_of(kAblations),
      .level = level};
  // At the clean run, `kl` has no gradient.
  if (attribution.metric == Metric::Kl && (method == Eap || method == Relp || method == Gim))
    attribution.metric = Metric::LogitDiff;
  // Without learned positions, a path from zero starts at a stream of zeros. Each norm's slope there is 1 /
  // √ε, so the true scores can be too large for the engine's sums.
  const bool moves_input = method == EapIg || (method == EapIgActivations && level == Level::Edge);
  if (moves_input && attribution.against == Fill::Zero && !on.dense().architecture().learned_positions)
    attribution.against = Fill::MeanPositional;
  // The dense check runs each of these paths for every sublayer.
  if (method == EapIgActivations && level == Level::Edge) attribution.steps = 1;
  return attribution;
}

void expect_exact_scores_match(Comparison& on, Level level, std::size_t members) {
  constexpr std::size_t kScored = 3;
  Attribution exact = draw_attribution(on, Exact, level);
  exact.first_member = on.random().below(members - kScored + 1);
  exact.end_member = exact.first_member + kScored;
  SCOPED_TRACE(std::format("from member {}", exact.first_member));
  on.expect_scores_match(exact);
}

TEST(CpuAndCuda, EdgeScoresMatchOnAwkwardPairs) {
  for_each_comparison(kForEdges, [](Comparison& on) {
    for (const auto method : {Eap, EapIg, EapIgActivations, Relp, Gim})
      on.expect_scores_match(draw_attribution(on, method, Level::Edge));
    expect_exact_scores_match(on, Level::Edge, on.graph().edges());
    expect_exact_scores_match(on, Level::Node, on.graph().sources() - 1);
  });
}

TEST(CpuAndCuda, NeuronScoresMatch) {
  for_each_comparison(kForNeurons, [](Comparison& on) {
    for (const auto method : {Eap, EapIg, EapIgActivations, Relp, Gim})
      on.expect_scores_match(draw_attribution(on, method, Level::Neuron));
    expect_exact_scores_match(on, Level::Neuron, on.graph().neurons());
  });
}

// One mask is sparse and one is dense. Either may be the one whose metric reads whole answers.
void expect_masked_runs_match(Comparison& on, Level level) {
  std::vector densities{on.one_of(std::array{0.0, 0.03, 0.15}), on.one_of(std::array{0.5, 1.0})};
  on.random().shuffle(densities);
  on.expect_masked_run_matches(level, densities[0], on.one_of(kWholeAnswerMetrics));
  on.expect_masked_run_matches(level, densities[1], on.one_of(kOneTokenMetrics));
}

TEST(CpuAndCuda, MaskedRunsMatchOnAwkwardPairs) {
  for_each_comparison({.equal_pairs = 1, .wide_models = false, .slow_stride = 2},
                      [](Comparison& on) { expect_masked_runs_match(on, Level::Edge); });
}

TEST(CpuAndCuda, MaskedNeuronsMatch) {
  for_each_comparison({.unequal_pairs = 1, .slow_stride = 2},
                      [](Comparison& on) { expect_masked_runs_match(on, Level::Neuron); });
}

TEST(CpuAndCuda, RemovalsMatchOnAwkwardPairs) {
  for_each_comparison(kForEdges, [](Comparison& on) {
    const Graph graph = on.graph();
    const int first = graph.head_input(1, 0, Port::Q);
    const int destination = first + on.below(graph.destinations() - first);
    const Removals removals{
        .destination = destination, .end_source = 2 + on.below(graph.reach(destination) - 1), .count = 2};
    std::vector<Edge> whole;  // as ACDC meets it
    for_each_edge(graph, [&](int source, int to) {
      if (to <= destination) whole.push_back({source, to});
    });
    const Circuit circuit = with_edges(random_edge_circuit(graph, 0.7, on.random().next()), whole);
    const Edge last{removals.end_source - 1, destination};
    const std::array smaller{with_edges(circuit, {last}, /*held=*/false),
                             with_edges(circuit, {last, {last.source - 1, destination}}, /*held=*/false)};
    const auto divergences = on.dense().evaluate(on.pairs(), smaller, {}, std::array{Metric::Kl});
    on.for_each_block([&](const ComparedBlock& block) {
      std::vector<double> sums;
      sums.reserve(divergences.size());
      for (const DenseValues& values : divergences)
        sums.push_back(std::ranges::fold_left(block.pairs.of(values.front()), 0.0, std::plus{}));
      expect_near({RemovalRuns(block.context, block.reference).measure(circuit, removals)}, {sums},
                  block.tolerance());
    });
  });
}

}  // namespace
}  // namespace circuitsweep::testing
