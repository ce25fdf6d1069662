#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#include "circuitsweep/pair.h"

namespace circuitsweep {

inline constexpr std::size_t kResamples = 1024;

// Equal for identical pairs, which are those with the same two prompts.
using PairId = std::uint64_t;
PairId pair_id(const Pair& pair);

// A statistic of some rows, and the same statistic of each resample of them.
struct Resampled {
  double value = 0;
  std::vector<double> replicates;                    // [kResamples]; NaN where the statistic is undefined
  std::uint64_t rows = 0;                            // identifies the rows, and so the resamples
  std::shared_ptr<const std::vector<PairId>> pairs;  // the distinct pairs among those rows, ascending
  // How many distinct pairs of equal weight would give a mean as precise. The fewer, the wider the interval.
  double effective_pairs = std::numeric_limits<double>::infinity();
};

// A value with its 95% interval. An end is infinite if the resamples do not bound it.
struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;
};

// The expanded percentile interval. The plain one is too narrow on few pairs, so its ends move outwards to
// where those of Student's t interval would be.
Estimate estimate(const Resampled& statistic);

// Applies function(a, b) to the two values, and to the two replicates of each resample.
template <class Function>
Resampled combine(const Resampled& a, const Resampled& b, const Function& function) {
  if (a.rows != b.rows) throw std::invalid_argument("terms that were measured on different rows");
  Resampled result{function(a.value, b.value), std::vector<double>(kResamples), a.rows, a.pairs,
                   std::min(a.effective_pairs, b.effective_pairs)};
  std::ranges::transform(a.replicates, b.replicates, result.replicates.begin(), function);
  return result;
}

// The resamples of one set of rows. Identical pairs are drawn as one unit, since a copy adds no evidence.
// The resamples follow from the rows alone, so a cell's interval depends on no other cell, and all statistics
// of the same rows are paired. Drawing them is the costly part, so use one Bootstrap for all cells of a
// dataset and seed.
class Bootstrap {
 public:
  // Takes the Pair::row and the pair_id of each example, of which there is at least one.
  Bootstrap(std::span<const std::int64_t> rows, std::span<const PairId> pairs);
  static Bootstrap of(std::span<const Pair* const> pairs);

  Resampled mean(std::span<const double> values) const;  // takes one value per example

 private:
  std::vector<double> resampled_sums(std::span<const double> values) const;

  std::uint64_t seed_;
  std::shared_ptr<const std::vector<PairId>> pairs_;  // as in Resampled
  double effective_pairs_ = 0;                        // as in Resampled
  std::vector<std::uint32_t> units_;  // [example]: its distinct pair, numbered in order of appearance
  std::vector<std::uint8_t> counts_;  // [tile, unit, resample of the tile]: how often each is drawn
  std::vector<double> examples_;      // [resample]: how many examples it has; empty if no pair is repeated
};

// The mean of one statistic per seed. Each replicate resamples the seeds, and then each drawn seed's rows.
// Seeds that were measured on the same rows use the same resample of them, since they add no evidence about
// rows. For the same reason, the replicates spread more if the seeds have many of their pairs in common.
Resampled mean_over_seeds(std::span<const Resampled> seeds);

// The mean of value(item) over the items, summed in their order. It is NaN if any value is.
template <class Items, class Value = std::identity>
double mean_of(const Items& items, const Value& value = {}) {
  double sum = 0;
  for (const auto& item : items) sum += static_cast<double>(std::invoke(value, item));
  return sum / static_cast<double>(items.size());
}

inline double mean_value(std::span<const Resampled> seeds) { return mean_of(seeds, &Resampled::value); }
std::optional<Estimate> mean_estimate(std::span<const Resampled> seeds);  // empty if there are no seeds

std::optional<double> standard_deviation(std::span<const double> values);  // empty for fewer than two values

}  // namespace circuitsweep
