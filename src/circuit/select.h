#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "circuit/scores.h"
#include "circuitsweep/circuit.h"
#include "circuitsweep/named.h"

namespace circuitsweep {

enum class Ranking { Absolute, Signed, Greedy };

inline constexpr auto kRankings = std::to_array<Named<Ranking>>({
    {"absolute", Ranking::Absolute},
    {"signed", Ranking::Signed},
    {"greedy", Ranking::Greedy},
});

// What a size is a share of: every edge, or every head and MLP.
std::size_t member_count(const Graph& graph, Level level);

// Every edge, or every head and MLP, best first. Rank once, then take any number of sizes.
struct Order {
  Graph graph;
  Level level = Level::Edge;
  std::vector<std::uint32_t> members;  // Graph::entry of each edge, or the source index of each node
};

// Ties go to the lower index. Every node has an edge to logits, so at node level `greedy` is `absolute`.
// Throws NumericError on a score that is not finite, and InputError where edges were not scored.
Order rank(const Scores& scores, Level level, Ranking ranking);

// What each member is ranked by, the best being the least, in the order of Graph::entry or of the sources.
std::vector<double> ranking_keys(const Scores& scores, Level level, Ranking ranking);

// The best `count` members. An edge-level circuit is then pruned.
Circuit top(const Order& order, std::size_t count);

// The `nodes` and `edges` columns of sweep.csv: heads and MLPs, and edges. At node level, the edges are
// those between the circuit's nodes, `input` and `logits`.
std::size_t count_nodes(const Circuit& circuit);
std::size_t count_edges(const Circuit& circuit);

}  // namespace circuitsweep
