#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "circuitsweep/circuit.h"

// The circuits that a given one is tested against.
namespace circuitsweep {

// The circuit's members in ascending order: the Graph::entry of each edge, the source index of each node, or
// the Graph::neuron of each neuron.
std::vector<std::uint32_t> members_of(const Circuit& circuit);
// The inverse, for members in any order. It does not prune. Throws std::out_of_range for an unknown member.
Circuit circuit_of(const Graph& graph, Level level, std::span<const std::uint32_t> members);
std::string member_name(const Circuit& circuit, std::uint32_t member);

// The circuit less one member. The result is not pruned.
Circuit without_member(const Circuit& circuit, std::uint32_t member);

// A random circuit of the same size. At edge level, each edge is on a path from input to logits, so pruning
// would remove none. At node level, it has as many heads and as many MLPs, which inherit the named positions.
// At neuron level, it has as many neurons in each MLP.
Circuit random_like(const Circuit& circuit, std::uint64_t seed);

}  // namespace circuitsweep
