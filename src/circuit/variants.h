#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "circuitsweep/circuit.h"

// The circuits that a given one is tested against.
namespace circuitsweep {

// The circuit's members in ascending order: the Graph::entry of each edge, or the source index of each node.
std::vector<std::uint32_t> members_of(const Circuit& circuit);
std::string member_name(const Circuit& circuit, std::uint32_t member);

// The circuit less one member. The result is not pruned.
Circuit without_member(const Circuit& circuit, std::uint32_t member);

// A random circuit of the same size. At edge level, each edge is on a path from input to logits, so pruning
// would remove none. At node level, it has as many heads and as many MLPs, which inherit the named positions.
Circuit random_like(const Circuit& circuit, std::uint64_t seed);

}  // namespace circuitsweep
