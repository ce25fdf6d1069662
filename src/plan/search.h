#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

namespace circuitsweep {

struct SizeSearch {
  std::vector<std::size_t> untried;  // the sizes to measure next; none once the search is over
  std::optional<std::size_t> found;  // then a size that passes while the one below does not
};

// Replays the search for the smallest of 1 .. members that passes, as far as `passes` knows its sizes.
// Several sizes are tried at a time, so that a search takes few rounds and each shares its reference runs.
SizeSearch search_size(std::size_t members, const std::function<std::optional<bool>(std::size_t)>& passes);

}  // namespace circuitsweep
