#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace circuitsweep {

using Token = std::int32_t;

// One example, as the model sees it. The metric is read at the last token.
struct Pair {
  std::vector<Token> clean;
  std::vector<Token> corrupted;  // as long as `clean`
  std::vector<Token> correct;    // both may be empty if the only metric is `kl`
  std::vector<Token> incorrect;
  bool has_bos = false;
  std::string group;                     // means are taken within a group
  std::map<std::string, int> positions;  // named indices into `clean`, BOS included
  std::int64_t row = 0;                  // which record of the source file, from 0

  bool operator==(const Pair&) const = default;
};

}  // namespace circuitsweep
