#pragma once

#include <cstddef>
#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plan/plan.h"

// Chooses the circuits that differences.csv and overlap.csv compare.
namespace circuitsweep {

// Of the series that differ in the same label, this many are compared with each other. Each further series is
// compared with the first alone, so that the tables do not grow quadratically.
inline constexpr std::size_t kMaxCompared = 32;

using SeriesPair = std::pair<const Series*, const Series*>;

// The pairs of series that differ in exactly one label, which `differing` must name, in job order. A file
// circuit has no ranking, and matches every ranking.
std::set<SeriesPair> series_pairs(const Plan& plan, std::initializer_list<std::string_view> differing);

// A size, with its place among the sizes of each of two series.
struct SizePair {
  int first = 0;
  int second = 0;
  std::string text;
};

// The sizes that both series have, except `smallest`. A file circuit matches every size of a ranked circuit.
std::vector<SizePair> common_sizes(const Plan& plan, const Series& first, const Series& second);

}  // namespace circuitsweep
