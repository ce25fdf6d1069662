#pragma once

#include <string>
#include <string_view>
#include <vector>

// The project's own parsers, as libFuzzer and the seeded test call them.
namespace circuitsweep::testing {

struct FuzzTarget {
  std::string_view name;
  void (*parse)(std::string_view bytes);  // may throw InputError, and nothing else
  std::vector<std::string> seeds;         // files as their makers wrote them
};

std::vector<FuzzTarget> fuzz_targets();

}  // namespace circuitsweep::testing
