#pragma once

#include <cstddef>
#include <initializer_list>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "plan/plan.h"

// Which circuits the study tables compare.
namespace circuitsweep {

// Past this many that differ in the same way, each is compared with the first alone.
inline constexpr std::size_t kMaxCompared = 32;

// The families of one level that differ in exactly one of these label columns, in job order. A fixed
// circuit has every ranking.
std::set<std::pair<int, int>> family_pairs(const Plan& plan, std::initializer_list<std::size_t> columns);

struct SizePair {
  int first = 0;
  int second = 0;
  std::string text;
};

// The sizes that both have, but for `smallest`. A fixed circuit is set against every size of a ranked one.
std::vector<SizePair> common_sizes(const Plan& plan, const CellFamily& first, const CellFamily& second);

}  // namespace circuitsweep
