#pragma once

#include <istream>
#include <string>

#include "base/hash.h"

namespace circuitsweep {

// Reads a text to its end. The hash is the same whether its lines end in LF or in CR LF.
inline std::string hash_of_lines(std::istream& text) {
  Hasher hasher;
  for (std::string line; std::getline(text, line);) {
    if (line.ends_with('\r')) line.pop_back();
    hasher.add(line);
  }
  return hasher.hex();
}

}  // namespace circuitsweep
