#include "stats/bootstrap.h"

#include <array>
#include <cmath>
#include <iterator>
#include <limits>
#include <map>
#include <numbers>
#include <ranges>

#include "base/hash.h"
#include "base/random.h"

namespace circuitsweep {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// On many pairs, an end of a 95% interval is the replicate at this rank, counted from that end.
constexpr std::size_t kTail = (kResamples + 1) * 25 / 1000;
// The counts of this many resamples lie together, so that drawing stays in cache and the sums in registers.
constexpr std::size_t kTile = 64;
static_assert(kResamples % kTile == 0);

// The rank of an interval's ends, which is at most kTail. It leaves out the normal tail beyond
// sqrt(n / (n - 1)) times the 97.5% quantile of Student's t, for n pairs.
std::size_t tail_rank(double pairs) {
  constexpr double kZ = 1.959964;
  const double inverse = 1 / std::max(1.0, pairs - 1);  // of the degrees of freedom
  const double t = kZ + inverse * (2.372271 + inverse * (2.822499 + inverse * 2.555850));  // Fisher's series
  const double tail = std::erfc(t * std::sqrt(1 + inverse) / std::numbers::sqrt2) / 2;
  return std::clamp<std::size_t>(std::lround(tail * (kResamples + 1)), 1, kTail);
}

// The rank-th least of sign * replicate. An undefined replicate could be anything, so it counts as least.
double lower_end(std::span<const double> replicates, double sign, std::size_t rank) {
  std::array<double, kTail> least{};  // ascending; few replicates get in, so this beats a partition
  least.fill(kInfinity);
  for (const double replicate : replicates) {
    if (sign * replicate >= least.back()) continue;
    const double value = std::isnan(replicate) ? -kInfinity : sign * replicate;
    std::size_t place = kTail - 1;
    for (; place > 0 && least[place - 1] > value; --place) least[place] = least[place - 1];
    least[place] = value;
  }
  return least[rank - 1];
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

// The correlation that two statistics have through their common pairs.
double common_fraction(const std::vector<PairId>& a, const std::vector<PairId>& b) {
  std::vector<PairId> common;
  std::ranges::set_intersection(a, b, std::back_inserter(common));
  return static_cast<double>(common.size()) / std::sqrt(static_cast<double>(a.size() * b.size()));
}

// The correlation between two of several seeds. Seeds are drawn alike, so neighbours stand for any two.
// Those with the very same rows count as `of_same_rows`.
double seed_correlation(std::span<const Resampled> seeds, double of_same_rows) {
  double sum = 0;
  for (const auto& [a, b] : seeds | std::views::pairwise) {
    if (a.rows == b.rows) {
      sum += of_same_rows;
    } else if (a.pairs && b.pairs) {
      sum += common_fraction(*a.pairs, *b.pairs);
    }
  }
  return sum / static_cast<double>(seeds.size() - 1);
}

// The factor by which mean_over_seeds must stretch the noise of the rows. In units of one seed's variance
// over S, the mean of S seeds with the correlation r has the variance 1 + (S - 1) r. Resampling the seeds
// gives (1 - r) (S - 1) / S of that, and resampling the rows gives the square of the factor. Seeds with the
// same rows share a resample, which already gives them their correlation.
double row_noise_factor(std::span<const Resampled> seeds) {
  const auto count = static_cast<double>(seeds.size());
  const double correlation = seed_correlation(seeds, 0);
  return std::sqrt(std::max(1.0, 1 + (count - 1) * (correlation - (1 - correlation) / count)));
}

double effective_pairs_over(std::span<const Resampled> seeds) {
  const auto count = static_cast<double>(seeds.size());
  return mean_of(seeds, &Resampled::effective_pairs) * count / (1 + (count - 1) * seed_correlation(seeds, 1));
}

}  // namespace

PairId pair_id(const Pair& pair) { return Hasher().add(pair.clean).add(pair.corrupted).seed(); }

Estimate estimate(const Resampled& statistic) {
  const std::size_t rank = tail_rank(statistic.effective_pairs);
  return {statistic.value, lower_end(statistic.replicates, 1, rank),
          -lower_end(statistic.replicates, -1, rank)};
}

Bootstrap::Bootstrap(std::span<const std::int64_t> rows, std::span<const PairId> pairs)
    : seed_(Hasher().add("bootstrap").add_bytes(std::as_bytes(rows)).seed()) {
  if (pairs.empty()) throw std::invalid_argument("a bootstrap needs at least one row");
  std::map<PairId, std::uint32_t> unit_of;
  for (const PairId pair : pairs) units_.push_back(unit_of.try_emplace(pair, unit_of.size()).first->second);
  pairs_ = std::make_shared<const std::vector<PairId>>(std::from_range, unit_of | std::views::keys);

  const std::size_t units = unit_of.size();
  std::vector<double> copies(units);
  for (const std::uint32_t unit : units_) ++copies[unit];
  const double mean_copies = mean_of(units_, [&](std::uint32_t unit) { return copies[unit]; });
  effective_pairs_ = static_cast<double>(pairs.size()) / mean_copies;  // Kish's effective sample size

  counts_.resize(units * kResamples);
  Random random(seed_);
  for (std::size_t resample = 0; resample < kResamples; ++resample) {
    std::uint8_t* counts = &counts_[resample / kTile * kTile * units + resample % kTile];
    for (std::size_t draw = 0; draw < units; ++draw) ++counts[random.below(units) * kTile];
  }
  if (units < pairs.size()) examples_ = resampled_sums(std::vector(pairs.size(), 1.0));
}

Bootstrap Bootstrap::of(std::span<const Pair* const> pairs) {
  const auto id_of = [](const Pair* pair) { return pair_id(*pair); };
  return {std::vector(std::from_range, pairs | std::views::transform(&Pair::row)),
          std::vector(std::from_range, pairs | std::views::transform(id_of))};
}

std::vector<double> Bootstrap::resampled_sums(std::span<const double> values) const {
  std::vector<double> unit_sums(pairs_->size());
  for (std::size_t i = 0; i < values.size(); ++i) unit_sums[units_[i]] += values[i];
  // One pair says nothing about the spread; its resamples would claim that there is none.
  std::vector sums(kResamples, unit_sums.size() > 1 ? 0 : std::numeric_limits<double>::quiet_NaN());
  for (std::size_t first = 0; first < kResamples; first += kTile)
    add_weighted(&counts_[first * unit_sums.size()], unit_sums, &sums[first]);
  return sums;
}

Resampled Bootstrap::mean(std::span<const double> values) const {
  if (values.size() != units_.size()) throw std::invalid_argument("not one value for each row");
  Resampled mean{mean_of(values), resampled_sums(values), seed_, pairs_, effective_pairs_};
  for (std::size_t resample = 0; resample < kResamples; ++resample)
    mean.replicates[resample] /= examples_.empty() ? static_cast<double>(values.size()) : examples_[resample];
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

  Resampled mean{.value = mean_value(seeds),
                 .replicates = std::vector<double>(kResamples),
                 .rows = all_rows.seed(),
                 .effective_pairs = effective_pairs_over(seeds)};
  const double stretch = row_noise_factor(seeds) - 1;
  Random random(mean.rows);
  for (std::size_t resample = 0; resample < kResamples; ++resample) {
    double total = 0;
    for (std::size_t draw = 0; draw < seeds.size(); ++draw) {
      const std::size_t seed = random.below(seeds.size());
      const double replicate =
          seeds[seed].replicates[shares_rows[seed] ? resample : random.below(kResamples)];
      total += stretch > 0 ? replicate + stretch * (replicate - seeds[seed].value) : replicate;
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
