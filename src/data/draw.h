#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "circuitsweep/pair.h"
#include "data/dataset.h"
#include "data/encoder.h"

namespace circuitsweep {

// The job's `examples`. Set `discover` to 0 for a dataset on which nothing is discovered.
struct Examples {
  bool all = false;  // every row for both
  std::size_t discover = 100;
  std::size_t evaluate = 256;
};

using RowIndices = std::vector<std::size_t>;  // into Dataset::rows and EncodedDataset::pairs, ascending

struct Draw {
  RowIndices discover;
  RowIndices evaluate;
};

// Disjoint draws that depend on the number of rows and the seed alone. Neither changes with the other's
// count. Throws InputError where there are too few rows.
Draw draw_rows(const Dataset& dataset, const Examples& examples, std::uint64_t seed);

// The drawn rows, less those dropped as misaligned: rows.size() minus the result's size counts these.
// They are not replaced, since that would make the draw depend on the model. Throws InputError if all are.
std::vector<Pair> select_pairs(const EncodedDataset& dataset, std::span<const std::size_t> rows);

inline constexpr std::size_t kSmallestMeanGroup = 5;

// What means are taken over: `pairs`, and then for each of their groups that is too small, the dataset's
// first other pairs of that group. Throws InputError where there are not enough.
std::vector<Pair> mean_population(const EncodedDataset& dataset, std::span<const Pair> pairs);

}  // namespace circuitsweep
