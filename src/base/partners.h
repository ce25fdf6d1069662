#pragma once

// Which token of one prompt stands for each token of the other (docs/definitions.md).

#include <optional>
#include <string>
#include <vector>

#include "circuitsweep/pair.h"

namespace circuitsweep {

constexpr Side other(Side side) { return side == Side::Clean ? Side::Corrupted : Side::Clean; }

// For each token of the pair's prompt on `side`, the position of its partner in the other prompt. Neither
// prompt may be empty.
std::vector<int> partners(const Pair& pair, Side side);

// The tokens that a name stands for in one prompt, if the pair has that name.
std::optional<Span> named_span(const Pair& pair, const std::string& name, Side side);

}  // namespace circuitsweep
