#pragma once

#include <string>

namespace circuitsweep {

// Python's json module writes NaN, Infinity and -Infinity bare, which is not valid JSON. Replaces each with
// null.
std::string without_bare_words(std::string text);

}  // namespace circuitsweep
