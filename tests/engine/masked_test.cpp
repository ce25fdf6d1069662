// The masked pass against the dense float64 check.

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/random.h"
#include "circuit/edges.h"
#include "circuitsweep/error.h"
#include "engine/masked_pass.h"
#include "engine/rig.h"
#include "support/dense.h"

namespace circuitsweep::testing {
namespace {

// Lists each edge with the chance `density`. A quarter of the weights are 0, and a quarter are 1.
Mask random_mask(const Graph& graph, double density, Random& random) {
  Mask mask;
  for_each_edge(graph, [&](int source, int destination) {
    if (random.uniform() >= density) return;
    mask.edges.push_back(static_cast<std::uint32_t>(graph.entry(source, destination)));
    mask.weights.push_back(static_cast<float>(std::clamp(2 * random.uniform() - 0.5, 0.0, 1.0)));
  });
  return mask;
}

// A mask, and what the dense check gives for it.
struct MaskedCase {
  Mask mask;
  Metric metric;
  DenseMaskedRun dense;
};

MaskedCase masked_case(const DenseModel& dense, std::span<const Pair> pairs, double density, Metric metric,
                       Random& random) {
  const Graph graph = Graph::of(dense.architecture());
  const Mask mask = random_mask(graph, density, random);
  std::vector<double> weights(graph.entries());
  for (const auto [edge, weight] : std::views::zip(mask.edges, mask.weights)) weights[edge] = weight;
  return {.mask = mask, .metric = metric, .dense = dense.run_masked(pairs, weights, metric)};
}

// The tolerance of a pair's gradient is relative to its length.
void expect_match(const MaskedRun& run, const MaskedCase& expected, double tolerance) {
  expect_near({run.values}, {expected.dense.values}, tolerance);
  ASSERT_EQ(run.gradients.size(), expected.dense.gradients.size());
  for (const auto [listed, by_entry] : std::views::zip(run.gradients, expected.dense.gradients)) {
    ASSERT_EQ(listed.size(), expected.mask.edges.size());
    double error = 0;
    double length = 0;
    for (const auto [edge, gradient] : std::views::zip(expected.mask.edges, listed)) {
      error = std::hypot(error, gradient - traits(expected.metric).sign * by_entry[edge]);
      length = std::hypot(length, by_entry[edge]);
    }
    EXPECT_LT(error, tolerance * (length + 0.01));
  }
}

TEST_P(EveryFamily, MaskedRunsMatch) {
  const DenseModel dense(model_folder(family()));
  const std::vector<Pair> pairs = random_pairs({.count = 3, .seed = 11});
  Random random(5);
  const std::array cases{masked_case(dense, pairs, 1, Metric::LogitDiff, random),
                         masked_case(dense, pairs, 0.4, Metric::Kl, random),
                         masked_case(dense, pairs, 0.2, Metric::ProbDiff, random)};
  for_each_context(Precision::Float32, [&](engine::Context& context) {
    const Reference reference = engine::run_reference(context, pairs);
    for (const MaskedCase& one : cases)
      expect_match(engine::run_masked(context, *reference, one.mask, one.metric), one, 1e-3);
  });
  for_each_context(Precision::BFloat16, [&](engine::Context& context) {
    const MaskedCase& one = cases.front();
    expect_match(engine::run_masked(context, *engine::run_reference(context, pairs), one.mask, one.metric),
                 one, 0.25);
  });
}

// Sparse masks leave out nodes, ports and tokens, and a whole mask computes them all.
TEST(Masked, ListingMoreEdgesChangesNoGradient) {
  for (const std::string_view family : {"gpt_neox", "gemma3_text"}) {
    Engine engine(tiny_weights(family), 1);
    const Graph graph = Graph::of(DenseModel(model_folder(family)).architecture());
    const Reference reference = engine.run_reference(random_pairs({.count = 2, .seed = 12}));
    Random random(6);
    for (int round = 0; round < 15; ++round) {
      const Mask sparse = random_mask(graph, 0.04 * round, random);
      Mask whole = random_mask(graph, 1, random);
      std::ranges::fill(whole.weights, 1e-9F);
      const auto place = [&](std::uint32_t edge) {
        return std::ranges::find(whole.edges, edge) - whole.edges.begin();
      };
      for (const auto [edge, weight] : std::views::zip(sparse.edges, sparse.weights))
        whole.weights[place(edge)] += weight;
      const MaskedRun few = engine.run_masked(reference, sparse, Metric::LogitDiff);
      const MaskedRun all = engine.run_masked(reference, whole, Metric::LogitDiff);
      expect_near({few.values}, {all.values}, 1e-4);
      for (const auto [listed, every] : std::views::zip(few.gradients, all.gradients)) {
        for (const auto [edge, gradient] : std::views::zip(sparse.edges, listed))
          ASSERT_NEAR(gradient, every[place(edge)], 1e-3 * (0.1 + std::abs(gradient))) << family << round;
      }
    }
  }
}

TEST(Masked, RefusesWhatIsNotAListOfEdges) {
  Engine engine(tiny_weights("gpt2"), 1);
  const Graph graph{.layers = 3, .heads = 4};
  const Reference reference = engine.run_reference(random_pairs({.count = 1}));
  const auto backwards = static_cast<std::uint32_t>(graph.entry(graph.mlp(2), 0));
  for (const Mask& mask :
       {Mask{{1, 0}, {1, 1}}, Mask{{0}, {}}, Mask{{backwards}, {1}}, Mask{{1U << 30}, {1}}})
    EXPECT_THROW(engine.run_masked(reference, mask, Metric::LogitDiff), InputError);
}

}  // namespace
}  // namespace circuitsweep::testing
