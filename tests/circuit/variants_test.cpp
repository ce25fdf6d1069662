#include "circuit/variants.h"

#include <gmock/gmock.h>

#include <array>
#include <set>

#include "circuit/select.h"

namespace circuitsweep {
namespace {

using ::testing::ElementsAre;

TEST(RandomLike, HasAsManyEdgesAndNoneThatPruningWouldRemove) {
  for (const Graph graph : {Graph{1, 1, true}, Graph{2, 2, false}, Graph{3, 2, true}}) {
    std::vector<bool> edges(graph.entries());
    for (const std::uint32_t entry : members_of(Circuit::full(graph))) {
      edges[entry] = true;
      const Circuit model = Circuit::of_edges(graph, edges);
      for (std::uint64_t seed = 0; seed < 5; ++seed) {
        const Circuit drawn = random_like(model, seed);
        const Order order{graph, Level::Edge, members_of(drawn)};
        ASSERT_EQ(order.members.size(), count_edges(model));
        ASSERT_EQ(top(order, order.members.size()), drawn);
      }
    }
  }
}

TEST(RandomLike, HasAsManyHeadsMlpsAndNamedPositions) {
  const Graph graph{6, 4};
  std::vector<bool> nodes(graph.sources());
  nodes[graph.head(0, 1)] = nodes[graph.head(5, 3)] = nodes[graph.mlp(2)] = true;
  const Circuit circuit = Circuit::of_nodes(graph, nodes, {{graph.head(5, 3), {"end"}}});
  std::set<std::uint32_t> seen;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Circuit drawn = random_like(circuit, seed);
    std::string kinds;
    for (const std::uint32_t member : members_of(drawn)) {
      kinds +=
          drawn.positions().contains(static_cast<int>(member)) ? '@' : member_name(drawn, member).front();
      seen.insert(member);
    }
    ASSERT_THAT(kinds, ::testing::UnorderedElementsAre('a', '@', 'm'));
  }
  EXPECT_EQ(seen.size(), member_count(graph, Level::Node));
}

TEST(Neurons, AreRankedNamedAndLeftOutOneByOne) {
  const Graph graph{.layers = 2, .heads = 1, .d_mlp = 3};
  const Scores scores{.graph = graph, .neurons = {1, -5, 0, 2, 2, 3}};
  EXPECT_EQ(member_count(graph, Level::Neuron), 6);
  EXPECT_THAT(rank(scores, Level::Neuron, Ranking::Greedy).members, ElementsAre(1, 5, 3, 4, 0, 2));
  const Circuit circuit = top(rank(scores, Level::Neuron, Ranking::Signed), 2);
  EXPECT_THAT(members_of(circuit), ElementsAre(3, 5));
  EXPECT_EQ(member_name(circuit, 5), "m1.n2");
  EXPECT_EQ(count_neurons(circuit), 2);
  EXPECT_EQ(count_nodes(circuit), 1);
  EXPECT_THAT(members_of(without_member(circuit, 3)), ElementsAre(5));
}

TEST(RandomLike, HasAsManyNeuronsInEachMlp) {
  const Graph graph{.layers = 3, .heads = 1, .d_mlp = 10};
  const Circuit circuit = circuit_of(graph, Level::Neuron, std::array{0U, 1U, 25U});
  std::set<std::uint32_t> seen;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const std::vector<std::uint32_t> drawn = members_of(random_like(circuit, seed));
    ASSERT_THAT(drawn, ElementsAre(::testing::Lt(10), ::testing::Lt(10), ::testing::Ge(20)));
    seen.insert_range(drawn);
  }
  EXPECT_EQ(seen.size(), 20);
}

}  // namespace
}  // namespace circuitsweep
