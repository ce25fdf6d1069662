#include "circuit/variants.h"

#include <gmock/gmock.h>

#include <set>

#include "circuit/select.h"

namespace circuitsweep {
namespace {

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

}  // namespace
}  // namespace circuitsweep
