#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "circuitsweep/circuit.h"

// The circuits that a given one is tested against.
namespace circuitsweep {

// In ascending order: Graph::entry of each edge or, at node level, the source index of each head and MLP.
std::vector<std::uint32_t> members_of(const Circuit& circuit);
std::string member_name(const Circuit& circuit, std::uint32_t member);

// Nothing else is pruned.
Circuit without_member(const Circuit& circuit, std::uint32_t member);

// At edge level: as many edges, each on a path from input to logits, so that pruning would remove none.
// At node level: as many heads and as many MLPs, which take over any limits to named positions.
Circuit random_like(const Circuit& circuit, std::uint64_t seed);

}  // namespace circuitsweep
