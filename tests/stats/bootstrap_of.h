#pragma once

#include <numeric>

#include "stats/bootstrap.h"

namespace circuitsweep {

// The bootstrap of `count` consecutive rows, all distinct.
inline Bootstrap bootstrap_of(std::size_t count, std::int64_t first_row = 0) {
  std::vector<std::int64_t> rows(count);
  std::ranges::iota(rows, first_row);
  return {rows, std::vector<PairId>(std::from_range, rows)};
}

}  // namespace circuitsweep
