#pragma once

#include <span>
#include <string>

#include "base/json.h"
#include "circuitsweep/pair.h"

namespace circuitsweep::testing {

// A data file of token ids.
inline std::string as_json_lines(std::span<const Pair> pairs) {
  std::string text;
  for (const Pair& pair : pairs) {
    const Json row{{"clean", pair.clean},
                   {"corrupted", pair.corrupted},
                   {"correct_idx", pair.correct},
                   {"incorrect_idx", pair.incorrect},
                   {"group", pair.group}};
    text += row.dump() + '\n';
  }
  return text;
}

}  // namespace circuitsweep::testing
