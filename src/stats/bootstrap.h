#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace circuitsweep {

inline constexpr std::size_t kResamples = 1024;

// A statistic of some rows, and the same statistic of each resample of them.
struct Resampled {
  double value = 0;
  std::vector<double> replicates;  // [kResamples]; NaN where the statistic is undefined
  std::uint64_t rows = 0;          // identifies the rows, and so the resamples
};

// A value with its 95% percentile interval. An end is infinite where the resamples do not bound it.
struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;
};

Estimate estimate(const Resampled& statistic);

// The resamples of one set of rows. They follow from the row numbers alone, so a cell's interval depends on
// no other cell, and all that is measured on the same rows is paired. Make one for each dataset and seed,
// and resample each baseline once: a cell then costs one call of `mean`.
class Bootstrap {
 public:
  explicit Bootstrap(std::span<const std::int64_t> rows);  // Pair::row of each example; at least one

  Resampled mean(std::span<const double> values) const;  // one value an example, summed in their order

 private:
  std::uint64_t seed_;
  std::vector<std::uint8_t> counts_;  // [example, resample]: how often it was drawn
};

// The mean of one statistic a seed. Each replicate resamples the seeds, and then each one's rows. Seeds that
// were measured on the same rows share one resample of them, since they are no new evidence about rows.
Resampled mean_over_seeds(std::span<const Resampled> seeds);

}  // namespace circuitsweep
