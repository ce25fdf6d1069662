#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "circuitsweep/pair.h"
#include "data/dataset.h"
#include "data/encoder.h"

namespace circuitsweep {

// The job's `examples`. Set `discover` to 0 for a dataset on which nothing is discovered.
struct Examples {
  bool all = false;  // Every row is used both to discover and to evaluate.
  std::size_t discover = 100;
  std::size_t evaluate = 256;
};

using RowIndices = std::vector<std::size_t>;  // into Dataset::rows and EncodedDataset::pairs, ascending

struct Draw {
  RowIndices discover;
  RowIndices evaluate;
};

// Whether rows with the same two prompts may be drawn for both discovery and evaluation.
enum class Duplicates { Together, Split };

// Draws disjoint rows for discovery and evaluation. Unless the dataset has duplicates, the draws depend only
// on the seed and the number of rows, and neither changes with the size of the other. Discovery passes over
// the duplicates of evaluated rows. If that leaves it too few, it chooses first, and evaluation passes over
// the duplicates of its rows. Throws InputError if there are too few rows.
Draw draw_rows(const Dataset& dataset, const Examples& examples, std::uint64_t seed,
               Duplicates duplicates = Duplicates::Together);

// The pairs of the drawn rows, without the rows that were dropped. Dropped rows are not
// replaced, since that would make the draw depend on the model. Throws InputError if every row was dropped.
std::vector<Pair> select_pairs(const EncodedDataset& dataset, std::span<const std::size_t> rows);

inline constexpr std::size_t kSmallestMeanGroup = 5;
// From this many distinct clean prompts on, a group's mean carries too little of any one answer to matter.
inline constexpr std::size_t kLargeMeanGroup = 50;

// The pairs that means are taken over, if none can be held out: `pairs`, and for each of their groups that is
// too small, the dataset's first other pairs of that group. Throws InputError if a group is still too small.
std::vector<Pair> mean_population(const EncodedDataset& dataset, std::span<const Pair> pairs);

// How many distinct clean prompts the smallest group has, unless every group is large.
std::optional<std::size_t> small_group(std::span<const Pair> pairs);

}  // namespace circuitsweep
