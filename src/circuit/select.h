#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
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

// The number of possible members of a circuit: all edges, all heads and MLPs, or all neurons.
std::size_t member_count(const Graph& graph, Level level);

// Every member of a level, best first. Rank once, then take any number of sizes.
struct Order {
  Graph graph;
  Level level = Level::Edge;
  std::vector<std::uint32_t> members;  // numbered as by members_of
  // This many members at the end are in no circuit, because a file leaves them out.
  std::size_t unranked = 0;
};

// Ties go to the lower index. `greedy` follows edges, so at the other levels it equals `absolute`.
// Throws NumericError if a score is not finite, and InputError if the level's members were not scored.
Order rank(const Scores& scores, Level level, Ranking ranking);

// The key by which each member is ranked, in the order of the members' indices. The best key is the least.
std::vector<double> ranking_keys(const Scores& scores, Level level, Ranking ranking);

// The circuit of the best `count` members, or of all that are ranked. At edge level, it is then pruned.
Circuit top(const Order& order, std::size_t count);

// The `nodes`, `edges` and `neurons` columns of sweep.csv. Nodes are heads and MLPs. At node level, the edges
// are all those between the circuit's nodes, `input` and `logits`. At neuron level, the nodes are the MLPs
// that hold the neurons, and there is no edge.
std::size_t count_nodes(const Circuit& circuit);
std::size_t count_edges(const Circuit& circuit);
std::size_t count_neurons(const Circuit& circuit);

}  // namespace circuitsweep
