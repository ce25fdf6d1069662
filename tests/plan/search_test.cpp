#include <ATen/core/Tensor.h>
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "circuit/scores.h"
#include "circuitsweep/checkpoint.h"
#include "engine/magnitude.h"
#include "plan/search.h"
#include "support/tiny.h"

namespace circuitsweep {
namespace {

TEST(SizeSearch, FindsEveryBoundaryInFewRounds) {
  constexpr std::size_t kMembers = 700;
  for (std::size_t least = 1; least <= kMembers + 1; ++least) {
    std::set<std::size_t> measured;
    const auto passes = [&](std::size_t size) {
      return measured.contains(size) ? std::optional(size >= least) : std::nullopt;
    };
    int rounds = 0;
    SizeSearch search;
    for (; !(search = search_size(kMembers, passes)).untried.empty(); ++rounds)
      measured.insert(search.untried.begin(), search.untried.end());
    ASSERT_EQ(search.found, least <= kMembers ? std::optional(least) : std::nullopt);
    ASSERT_LE(rounds, 4);
  }
}

TEST(Magnitude, IsTheRmsOfOutputWeightsAndTheirProductOnAnEdge) {
  for (const char* family : {"gpt2", "qwen3"}) {
    const Checkpoint checkpoint(testing::tiny_folder(family));
    const Graph graph = Graph::of(checkpoint.architecture());
    const auto rms = [](const at::Tensor& weight) {
      return std::sqrt(weight.to(at::kDouble).square().mean().item<double>());
    };
    const double head = rms(checkpoint.weight(Parameter::Output, 1).chunk(graph.heads, 1)[2]);
    const double mlp = rms(checkpoint.weight(Parameter::Down, 2));
    const Scores scores = magnitude_scores(graph, read_magnitudes(testing::tiny_folder(family)));
    EXPECT_NEAR(scores.nodes[graph.head(1, 2)], head, 1e-12);
    EXPECT_NEAR(scores.edges[graph.entry(graph.head(1, 2), graph.mlp_input(2))], head * mlp, 1e-12);
    EXPECT_NEAR(scores.edges[graph.entry(graph.mlp(2), graph.logits())], mlp, 1e-12);
    EXPECT_EQ(scores.edges[graph.entry(Graph::kInput, graph.logits())], 1);
  }
}

}  // namespace
}  // namespace circuitsweep
