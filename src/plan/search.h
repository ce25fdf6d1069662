#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

namespace circuitsweep {

struct SizeSearch {
  std::vector<std::size_t> untried;  // the sizes to measure next; none once the search is over
  std::optional<std::size_t> found;  // once it is over: a size that passes, while the next smaller size fails
};

// Searches 1 .. members for the smallest size that passes, and stops at the first size for which `passes` has
// no answer yet. It asks for several sizes per stage, because they use the same reference runs.
SizeSearch search_size(std::size_t members, const std::function<std::optional<bool>(std::size_t)>& passes);

}  // namespace circuitsweep
