#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/dataset.h"
#include "support/support.h"

namespace circuitsweep::testing {

using Tokens = std::vector<Token>;
using Answers = std::vector<Answer>;
using Cases = std::vector<std::pair<std::string, std::string>>;

// Reads `bytes` as a dataset's file, which is called `name`.
inline Dataset read_bytes(std::string_view name, std::string_view bytes, DatasetSpec spec = {}) {
  const TemporaryFolder folder;
  spec.path = folder.write(name, bytes);
  return read_dataset(spec);
}

}  // namespace circuitsweep::testing
