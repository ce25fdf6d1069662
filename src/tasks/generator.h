#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "base/random.h"
#include "readers/row.h"

namespace circuitsweep {

inline constexpr std::size_t kGeneratedRows = 8192;  // The most rows that a generated task has.

using WordLength = std::function<std::size_t(const std::string& word)>;  // A word's length in tokens.

// Makes a task's row for an index. Attempt 0 gives the row itself. Later attempts give substitutes, for a
// tokenizer under which the row's prompts do not line up.
using Generator = std::function<Row(std::size_t index, int attempt, const WordLength& length)>;

// The random numbers of row `index`. Different values of `stream` give independent numbers.
inline Random row_stream(std::size_t index, int stream) {
  return Random(Random((static_cast<std::uint64_t>(stream) << 32) + index).next());
}

}  // namespace circuitsweep
