#include "circuit/select.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/random.h"
#include "circuit/edges.h"
#include "circuit/names.h"
#include "circuit/size.h"
#include "circuitsweep/error.h"
#include "support/support.h"

namespace circuitsweep {
namespace {

using ::testing::HasSubstr;
using testing::input_error;

constexpr Graph kGpt2{12, 12};

std::vector<Edge> all_edges(const Graph& graph) {
  std::vector<Edge> edges;
  for (int source = 0; source < graph.sources(); ++source) {
    for (int destination = 0; destination < graph.destinations(); ++destination) {
      if (source < graph.reach(destination)) edges.push_back({source, destination});
    }
  }
  return edges;
}

// Few distinct values, so that ties are common.
Scores coarse_scores(Random& random) {
  const Graph graph{1 + static_cast<int>(random.below(3)), 1 + static_cast<int>(random.below(3)),
                    random.below(2) == 1};
  Scores scores{graph, std::vector<double>(graph.entries(), 99)};
  for (const auto [source, destination] : all_edges(graph)) {
    scores.edges[graph.entry(source, destination)] = static_cast<double>(random.below(21)) - 10;
  }
  return scores;
}

// A slow rendering of the definitions, one edge at a time, to check against.
std::vector<Edge> naive_order(const Scores& scores, Ranking ranking) {
  const Graph& graph = scores.graph;
  std::vector<Edge> left = all_edges(graph);
  std::vector<Edge> order;
  std::set<int> reached{graph.sources()};
  const auto key = [&](const Edge& edge) {
    const double score = scores.edges[graph.entry(edge.source, edge.destination)];
    if (ranking == Ranking::Greedy && !reached.contains(graph.node_of(edge.destination))) return -1.0;
    return ranking == Ranking::Signed ? score : std::abs(score);
  };
  while (!left.empty()) {
    const auto best = std::ranges::max_element(left, {}, key);
    order.push_back(*best);
    reached.insert(best->source);
    left.erase(best);
  }
  return order;
}

Circuit naive_prune(const Graph& graph, std::vector<Edge> edges) {
  for (bool changed = true; changed;) {
    std::set<int> way_in{Graph::kInput};
    std::set<int> way_out{graph.sources()};
    for (const Edge& edge : edges) {
      way_in.insert(graph.node_of(edge.destination));
      way_out.insert(edge.source);
    }
    changed = 0 < std::erase_if(edges, [&](const Edge& edge) {
                return !way_in.contains(edge.source) || !way_out.contains(graph.node_of(edge.destination));
              });
  }
  std::vector<bool> mask(graph.entries());
  for (const Edge& edge : edges) mask[graph.entry(edge.source, edge.destination)] = true;
  return Circuit::of_edges(graph, std::move(mask));
}

TEST(Graph, HasThePublishedEdgeCounts) {
  EXPECT_EQ(count_edges(Circuit::full(kGpt2)), 32'491U);
  EXPECT_EQ(count_nodes(Circuit::full(kGpt2)), 156U);
  EXPECT_EQ(member_count({16, 32}, Level::Edge), 386'713U);
  EXPECT_EQ(count_edges(Circuit::empty(kGpt2)) + count_nodes(Circuit::empty(kGpt2)), 0U);
}

TEST(Names, LeadBackToTheirEdge) {
  EXPECT_EQ(edge_name(kGpt2, {13, 37 + 12 + 5}), "m0->a1.h5<k>");
  EXPECT_EQ(edge_name(kGpt2, {1 + 9 * 13 + 9, 444}), "a9.h9->logits");
  for (const Graph graph : {Graph{3, 11, false}, Graph{11, 2, true}}) {
    std::vector<Edge> visited;
    for_each_edge(graph, [&](int source, int destination) { visited.push_back({source, destination}); });
    ASSERT_EQ(visited, all_edges(graph));
    for (const Edge edge : visited) ASSERT_EQ(find_edge(graph, edge_name(graph, edge)), edge);
  }
}

TEST(Names, FindNothingOutsideTheGraph) {
  for (const char* name :
       {"", "a12.h0", "a0.h12", "m12", "m-1", "a0", "a0.h", "m0x", "m0.h1", "logits", "m99999999999"}) {
    EXPECT_FALSE(find_node(kGpt2, name)) << name;
  }
  for (const char* name :
       {"m1->m0", "m0->m0", "a0.h0->a0.h1<q>", "m0->a1.h0", "m0->m1<q>", "m0->input", "m0"}) {
    EXPECT_FALSE(find_edge(kGpt2, name)) << name;
  }
  EXPECT_TRUE(find_edge(kGpt2, "a0.h0->m0"));
  EXPECT_FALSE(find_edge({12, 12, true}, "a0.h0->m0"));
}

TEST(Size, CountsInExactArithmetic) {
  for (std::size_t percent = 0; percent <= 100; ++percent) {
    EXPECT_EQ(Size::parse(std::to_string(percent) + "%", "").count(100, ""), percent);
  }
  std::vector<std::size_t> counts;
  for (const Size& size : Size::mib()) counts.push_back(size.count(32'491, ""));
  EXPECT_THAT(counts, ::testing::ElementsAre(32, 64, 162, 324, 649, 1624, 3249, 6498, 16245, 32491));
  EXPECT_EQ(Size::parse("99.9999999%", "").count(1'000'000'000'000, ""), 999'999'999'000U);
  EXPECT_EQ(Size::parse("0.5%", "").fraction(7), 0.005);
  EXPECT_EQ(Size::parse("2", "").fraction(8), 0.25);
}

TEST(Size, KeepsItsTextAndComparesByValue) {
  EXPECT_EQ(Size::parse(".50 %", "").text(), ".50 %");
  EXPECT_EQ(Size::parse(".50 %", ""), Size::parse("0.5%", ""));
  EXPECT_NE(Size::parse("1%", ""), Size::parse("1", ""));
}

TEST(Size, RefusesWhatIsNoSize) {
  for (const char* text : {"", "%", ".%", "0.1", "-1", "-1%", "100.1%", "1e3", "000", "1.2.3%", "0.00000001%",
                           "99999999999999999999"}) {
    EXPECT_THAT(input_error([&] { Size::parse(text, "job:3"); }), HasSubstr("job:3: the size")) << text;
  }
  EXPECT_THAT(input_error([] { Size::parse("157", "").count(156, "job:3"); }),
              HasSubstr("job:3: the size 157 is above the 156"));
}

TEST(Top, EdgesMatchTheDefinitionAtEverySize) {
  Random random(1);
  for (int trial = 0; trial < 30; ++trial) {
    const Scores scores = coarse_scores(random);
    for (const auto& [name, ranking] : kRankings) {
      const Order order = rank(scores, Level::Edge, ranking);
      const std::vector<Edge> expected = naive_order(scores, ranking);
      for (std::size_t count = 0; count <= expected.size(); ++count) {
        ASSERT_EQ(top(order, count), naive_prune(scores.graph, {expected.begin(), expected.begin() + count}))
            << name << ", trial " << trial << ", size " << count;
      }
      EXPECT_EQ(top(order, expected.size()), Circuit::full(scores.graph));
    }
  }
}

TEST(Top, NodesRankByTheSumOfTheirOutgoingEdges) {
  const Graph graph{1, 2};
  Scores scores{graph, std::vector<double>(graph.entries())};
  for (const auto& [name, score] : {std::pair{"input->logits", 50},
                                    {"a0.h0->m0", 9},
                                    {"a0.h0->logits", -7},
                                    {"a0.h1->logits", -3},
                                    {"m0->logits", 2}}) {
    const Edge edge = *find_edge(graph, name);
    scores.edges[graph.entry(edge.source, edge.destination)] = score;
  }
  EXPECT_THAT(rank(scores, Level::Node, Ranking::Absolute).members, ::testing::ElementsAre(2, 1, 3));
  EXPECT_THAT(rank(scores, Level::Node, Ranking::Signed).members, ::testing::ElementsAre(1, 3, 2));

  const Order order = rank(scores, Level::Node, Ranking::Absolute);
  EXPECT_EQ(top(order, 1).nodes(), (std::vector{false, false, true, false}));
  EXPECT_EQ(count_edges(top(order, 0)), 1U);  // input->logits
  EXPECT_EQ(count_edges(top(order, 1)), 5U);  // and q, k, v and the head's way out
  EXPECT_EQ(top(order, 3).edges(), Circuit::full(graph).edges());

  scores.nodes = {NAN, 1, 2, 3};
  EXPECT_THAT(rank(scores, Level::Node, Ranking::Absolute).members, ::testing::ElementsAre(3, 2, 1));
}

TEST(Rank, RefusesANan) {
  Scores scores = random_scores({2, 2}, 0);
  scores.nodes.clear();
  scores.edges[scores.graph.entry(1, scores.graph.logits())] = NAN;
  for (const auto& [name, ranking] : kRankings) {
    EXPECT_THROW(rank(scores, Level::Edge, ranking), NumericError);
    EXPECT_THROW(rank(scores, Level::Node, ranking), NumericError);
  }
}

TEST(RandomScores, FollowTheSeedAndFavourNoNode) {
  const Graph graph{4, 1};
  EXPECT_EQ(random_scores(graph, 7), random_scores(graph, 7));
  std::vector<int> wins(graph.sources());
  for (int seed = 0; seed < 4000; ++seed)
    ++wins[rank(random_scores(graph, seed), Level::Node, Ranking::Absolute).members[0]];
  for (int node = 1; node < graph.sources(); ++node) EXPECT_NEAR(wins[node], 500, 75);
}

}  // namespace
}  // namespace circuitsweep
