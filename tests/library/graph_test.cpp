// The value types of the public headers.

#include <gmock/gmock.h>

#include <ranges>
#include <utility>

#include "circuitsweep/circuit.h"
#include "circuitsweep/map.h"
#include "circuitsweep/metric.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A new Metric is a compile error here, and once it is listed, the assertion below demands its row in
// kMetrics.
constexpr bool is_metric(std::size_t value) {
  switch (static_cast<Metric>(value)) {
    case Metric::LogitDiff:
    case Metric::ProbDiff:
    case Metric::Kl:
    case Metric::Accuracy:
    case Metric::LogProb:
    case Metric::LogProbDiff:
    case Metric::Top1:
      return true;
  }
  return false;
}
static_assert(!is_metric(kMetrics.size()), "kMetrics needs a row for every Metric");

TEST(Metrics, AreListedInTheOrderOfTheirValues) {
  for (const auto [index, row] : std::views::enumerate(kMetrics))
    EXPECT_EQ(std::to_underlying(row.value), index) << row.name;
}

TEST(Maps, AreListedInTheOrderOfTheirValues) {
  for (const auto [index, row] : std::views::enumerate(kMaps))
    EXPECT_EQ(std::to_underlying(row.value), index) << row.name;
}

// Sources: input, a0.h0, a0.h1, m0, a1.h0, a1.h1, m1. Each layer's destinations: q0, q1, k0, k1, v0, v1, MLP.
constexpr Graph kSmall{.layers = 2, .heads = 2};

TEST(Graph, PlacesEveryNode) {
  using enum Place::Kind;
  const auto places = std::views::iota(0, kSmall.sources() + 1) |
                      std::views::transform([](int node) { return kSmall.place(node); });
  EXPECT_THAT(std::ranges::to<std::vector>(places),
              ElementsAre(Place{Input, -1}, Place{Head, 0, 0}, Place{Head, 0, 1}, Place{Mlp, 0},
                          Place{Head, 1, 0}, Place{Head, 1, 1}, Place{Mlp, 1}, Place{Logits, 2}));
}

TEST(Graph, GivesEachHeadDestinationsPort) {
  using enum Port;
  for (const int first : {0, 7}) {
    const auto ports = std::views::iota(first, first + 6) |
                       std::views::transform([](int index) { return kSmall.port(index); });
    EXPECT_THAT(std::ranges::to<std::vector>(ports), ElementsAre(Q, Q, K, K, V, V));
  }
}

TEST(Graph, AnEntryIsARowMajorIndex) {
  std::size_t entry = 0;
  for (int source = 0; source < 7; ++source) {
    for (int destination = 0; destination < 15; ++destination, ++entry) {
      EXPECT_EQ(kSmall.edge(entry), (Edge{source, destination}));
      EXPECT_EQ(kSmall.entry(source, destination), entry);
    }
  }
  EXPECT_EQ(kSmall.entries(), entry);
}

std::vector<bool> mask_of(const std::vector<Edge>& edges) {
  std::vector<bool> mask(kSmall.entries());
  for (const Edge edge : edges) mask[kSmall.entry(edge.source, edge.destination)] = true;
  return mask;
}

TEST(Circuit, ItsNodesAreTheEndsOfItsEdges) {
  const std::vector<bool> edges =
      mask_of({{0, 6}, {1, 10}, {1, 14}});  // input->m0, a0.h0->a1.h1<k>, a0.h0->logits
  const Circuit circuit = Circuit::of_edges(kSmall, edges);
  EXPECT_EQ(circuit.level(), Level::Edge);
  EXPECT_EQ(circuit.edges(), edges);
  EXPECT_THAT(circuit.nodes(), ElementsAre(false, true, false, true, false, true, false));
}

TEST(Circuit, ItsEdgesAreAllThoseBetweenItsNodes) {
  const Circuit circuit =
      Circuit::of_nodes(kSmall, {true, false, false, true, false, false, true}, {{3, {"end"}}});
  EXPECT_EQ(circuit.level(), Level::Node);
  EXPECT_EQ(circuit.edges(), mask_of({{0, 6}, {0, 13}, {0, 14}, {3, 13}, {3, 14}, {6, 14}}));
  EXPECT_FALSE(circuit.nodes()[Graph::kInput]);
  EXPECT_THAT(circuit.positions().at(3), ElementsAre("end"));
}

TEST(Circuit, ItsNodesAreTheMlpsThatHoldItsNeurons) {
  constexpr Graph kNarrow{.layers = 2, .heads = 2, .d_mlp = 3};
  std::vector<bool> neurons(kNarrow.neurons());
  neurons.at(kNarrow.neuron(1, 2)) = true;
  const Circuit circuit = Circuit::of_neurons(kNarrow, neurons);
  EXPECT_EQ(circuit.level(), Level::Neuron);
  EXPECT_THAT(circuit.neurons(), ElementsAre(false, false, false, false, false, true));
  EXPECT_THAT(circuit.nodes(), ElementsAre(false, false, false, false, false, false, true));
  EXPECT_THAT(input_error([&] { Circuit::of_neurons(kNarrow, {true}); }),
              HasSubstr("has 1 entries, and the graph needs 6"));
}

TEST(Circuit, TheEmptyAndFullCircuitsAreOfEdges) {
  EXPECT_EQ(Circuit::empty(kSmall), Circuit::of_edges(kSmall, mask_of({})));
  const Circuit full = Circuit::full(kSmall);
  EXPECT_EQ(std::ranges::count(full.edges(), true), 6 * 1 + 3 + 6 * 4 + 6 + 7);
  EXPECT_EQ(full, Circuit::of_edges(kSmall, full.edges()));
}

TEST(Circuit, CannotBeBuiltInconsistent) {
  EXPECT_THAT(input_error([] { Circuit::of_edges(kSmall, {}); }),
              HasSubstr("has 0 entries, and the graph needs 105"));
  EXPECT_THAT(input_error([] { Circuit::of_nodes(kSmall, {true}); }),
              HasSubstr("has 1 entries, and the graph needs 7"));
  EXPECT_THAT(input_error([] { Circuit::of_edges(kSmall, mask_of({{3, 0}})); }),
              HasSubstr("source 3 to destination 0"));
  for (const int node : {-1, 0, 2, 7}) {
    EXPECT_THAT(input_error([&] {
                  Circuit::of_nodes(kSmall, {true, true, false, false, false, false, false},
                                    {{node, {"end"}}});
                }),
                HasSubstr("has named positions"));
  }
}

}  // namespace
}  // namespace circuitsweep::testing
