#include "stats/bootstrap.h"

#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "base/hash.h"
#include "base/random.h"

namespace circuitsweep {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// An end of a 95% interval is the replicate at this rank, counted from that end.
constexpr std::size_t kTail = (kResamples + 1) * 25 / 1000;
// The counts of this many resamples lie together, so that drawing stays in cache and the sums in registers.
constexpr std::size_t kTile = 64;
static_assert(kResamples % kTile == 0);

// The kTail-th least of sign * replicate. An undefined replicate could be anything, so it counts as least.
double lower_end(std::span<const double> replicates, double sign) {
  std::array<double, kTail> least{};  // ascending; few replicates get in, so this beats a partition
  least.fill(kInfinity);
  for (const double replicate : replicates) {
    if (sign * replicate >= least.back()) continue;
    const double value = std::isnan(replicate) ? -kInfinity : sign * replicate;
    std::size_t place = kTail - 1;
    for (; place > 0 && least[place - 1] > value; --place) least[place] = least[place - 1];
    least[place] = value;
  }
  return least.back();
}

// Vectorised across resamples and built without fused multiply-adds, so every processor gives the same bits.
#ifdef __x86_64__
[[gnu::target_clones("arch=x86-64-v4", "avx2", "default")]]
#endif
void add_weighted(const std::uint8_t* counts, std::span<const double> values, double* tile) {
  std::array<double, kTile> sums{};
  std::copy_n(tile, kTile, sums.begin());
  for (const double value : values) {
    for (std::size_t i = 0; i < kTile; ++i) sums[i] += counts[i] * value;
    counts += kTile;
  }
  std::ranges::copy(sums, tile);
}

}  // namespace

Estimate estimate(const Resampled& statistic) {
  return {statistic.value, lower_end(statistic.replicates, 1), -lower_end(statistic.replicates, -1)};
}

Bootstrap::Bootstrap(std::span<const std::int64_t> rows)
    : seed_(Hasher().add("bootstrap").add_bytes(std::as_bytes(rows)).seed()),
      counts_(rows.size() * kResamples) {
  if (rows.empty()) throw std::invalid_argument("a bootstrap needs at least one row");
  Random random(seed_);
  for (std::size_t resample = 0; resample < kResamples; ++resample) {
    std::uint8_t* counts = &counts_[resample / kTile * kTile * rows.size() + resample % kTile];
    for (std::size_t draw = 0; draw < rows.size(); ++draw) ++counts[random.below(rows.size()) * kTile];
  }
}

Resampled Bootstrap::mean(std::span<const double> values) const {
  if (values.size() * kResamples != counts_.size()) throw std::invalid_argument("not one value for each row");
  const auto count = static_cast<double>(values.size());
  // One example says nothing about the spread; its resamples would claim that there is none.
  const double start = values.size() > 1 ? 0 : std::numeric_limits<double>::quiet_NaN();
  Resampled mean{mean_of(values), std::vector(kResamples, start), seed_};
  for (std::size_t first = 0; first < kResamples; first += kTile)
    add_weighted(&counts_[first * values.size()], values, &mean.replicates[first]);
  for (double& replicate : mean.replicates) replicate /= count;
  return mean;
}

Resampled mean_over_seeds(std::span<const Resampled> seeds) {
  if (seeds.empty()) throw std::invalid_argument("a mean needs at least one seed");
  if (seeds.size() == 1) return seeds.front();
  const auto count = static_cast<double>(seeds.size());
  Hasher all_rows;
  std::map<std::uint64_t, std::size_t> seeds_on_rows;
  for (const Resampled& seed : seeds) {
    all_rows.add(seed.rows);
    ++seeds_on_rows[seed.rows];
  }
  std::vector<bool> shares_rows(seeds.size());
  for (std::size_t i = 0; i < seeds.size(); ++i) shares_rows[i] = seeds_on_rows[seeds[i].rows] > 1;

  Resampled mean{mean_value(seeds), std::vector<double>(kResamples), all_rows.seed()};
  Random random(mean.rows);
  for (std::size_t resample = 0; resample < kResamples; ++resample) {
    double total = 0;
    for (std::size_t draw = 0; draw < seeds.size(); ++draw) {
      const std::size_t seed = random.below(seeds.size());
      total += seeds[seed].replicates[shares_rows[seed] ? resample : random.below(kResamples)];
    }
    mean.replicates[resample] = total / count;
  }
  return mean;
}

std::optional<Estimate> mean_estimate(std::span<const Resampled> seeds) {
  if (seeds.empty()) return std::nullopt;
  return estimate(mean_over_seeds(seeds));
}

std::optional<double> standard_deviation(std::span<const double> values) {
  if (values.size() < 2) return std::nullopt;
  const auto count = static_cast<double>(values.size());
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / (count - 1));
}

}  // namespace circuitsweep
