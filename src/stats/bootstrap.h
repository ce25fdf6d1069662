#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

namespace circuitsweep {

inline constexpr std::size_t kResamples = 1024;

// A statistic of some rows, and the same statistic of each resample of them.
struct Resampled {
  double value = 0;
  std::vector<double> replicates;  // [kResamples]; NaN where the statistic is undefined
  std::uint64_t rows = 0;          // identifies the rows, and so the resamples
};

// A value with its 95% percentile interval. An end is infinite if the resamples do not bound it.
struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;
};

Estimate estimate(const Resampled& statistic);

// Applies function(a, b) to the two values, and to the two replicates of each resample.
template <class Function>
Resampled combine(const Resampled& a, const Resampled& b, const Function& function) {
  if (a.rows != b.rows) throw std::invalid_argument("terms that were measured on different rows");
  Resampled result{function(a.value, b.value), std::vector<double>(kResamples), a.rows};
  std::ranges::transform(a.replicates, b.replicates, result.replicates.begin(), function);
  return result;
}

// The resamples of one set of rows. They follow from the row numbers alone, so a cell's interval depends on
// no other cell, and all statistics of the same rows are paired. Drawing them is the costly part, so use one
// Bootstrap for all cells of a dataset and seed.
class Bootstrap {
 public:
  explicit Bootstrap(std::span<const std::int64_t> rows);  // Pair::row of each example; at least one

  Resampled mean(std::span<const double> values) const;  // takes one value per example

 private:
  std::uint64_t seed_;
  std::vector<std::uint8_t> counts_;  // [tile, example, resample of the tile]: how often each is drawn
};

// The mean of one statistic per seed. Each replicate resamples the seeds, and then each drawn seed's rows.
// Seeds that were measured on the same rows use the same resample of them, since they add no evidence about
// rows.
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
