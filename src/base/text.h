#pragma once

#include <span>
#include <string>
#include <string_view>

namespace circuitsweep {

// The candidate at the least edit distance from `word`, for "did you mean". There must be one.
std::string nearest_word(std::string_view word, std::span<const std::string_view> candidates);

// A user's text for a message: in quotes, cut short, with control characters escaped.
std::string quote(std::string_view text);

}  // namespace circuitsweep
