#include "stats/overlap.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

namespace circuitsweep {
namespace {

constexpr std::size_t kWordBits = 64;
constexpr double kNegligible = 1e-18;  // a term below this fraction of its sum is dropped

// Walks from an intersection of size `start` in the direction `step`, which is 1 or -1. Adds each size's
// hypergeometric probability, relative to that of `start`, to `total`, and from sets.shared up also to
// `tail`.
void add_probabilities(const Overlap& sets, double start, int step, double& total, double& tail) {
  const double rest = sets.universe - sets.first - sets.second;
  const auto rise = [&](double k) {  // P(k + 1) / P(k)
    return std::pair((sets.first - k) * (sets.second - k), (k + 1) * (rest + k + 1));
  };
  double term = 1;
  for (auto k = static_cast<std::int64_t>(start); term > 0;) {
    const auto [above, below] = rise(static_cast<double>(step > 0 ? k : k - 1));
    term *= step > 0 ? above / below : below / above;
    k += step;
    total += term;
    if (static_cast<double>(k) >= sets.shared) tail += term;
    if (term < kNegligible * (step > 0 ? tail : total)) return;
  }
}

}  // namespace

MemberSet::MemberSet(std::span<const std::uint32_t> members, std::size_t bound)
    : words_(bound / kWordBits + 1) {
  for (const std::uint32_t member : members)
    words_[member / kWordBits] |= std::uint64_t{1} << member % kWordBits;
}

std::size_t MemberSet::size() const { return shared_with(*this); }

std::size_t MemberSet::shared_with(const MemberSet& other) const {
  std::size_t count = 0;
  for (std::size_t i = 0; i < words_.size(); ++i) count += std::popcount(words_[i] & other.words_[i]);
  return count;
}

MemberSet& MemberSet::operator&=(const MemberSet& other) {
  std::ranges::transform(words_, other.words_, words_.begin(), std::bit_and<>());
  return *this;
}

MemberSet& MemberSet::operator|=(const MemberSet& other) {
  std::ranges::transform(words_, other.words_, words_.begin(), std::bit_or<>());
  return *this;
}

// Works outwards from the mode by the ratios of successive terms. So nothing overflows, and no library
// function is needed whose result could vary between processors.
double Overlap::p_value() const {
  const double mode = std::floor((first + 1) * (second + 1) / (universe + 2));
  double total = 1;
  double tail = mode >= shared ? 1 : 0;
  for (const int step : {1, -1}) add_probabilities(*this, mode, step, total, tail);
  return tail / total;
}

Overlap overlap(const MemberSet& first, const MemberSet& second, std::size_t universe) {
  return {static_cast<double>(first.size()), static_cast<double>(second.size()),
          static_cast<double>(first.shared_with(second)), static_cast<double>(universe)};
}

std::vector<double> unit_ranks(std::span<const double> values) {
  std::vector<std::pair<double, std::size_t>> sorted(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) sorted[i] = {values[i], i};
  std::ranges::sort(sorted);
  std::vector<double> ranks(values.size());
  for (std::size_t first = 0, end = 0; first < sorted.size(); first = end) {
    while (end < sorted.size() && sorted[end].first == sorted[first].first) ++end;
    const double centred = (static_cast<double>(first + end) - static_cast<double>(sorted.size())) / 2;
    for (std::size_t i = first; i < end; ++i) ranks[sorted[i].second] = centred;
  }
  const double length = std::sqrt(std::inner_product(ranks.begin(), ranks.end(), ranks.begin(), 0.0));
  if (length == 0) return {};
  for (double& rank : ranks) rank /= length;
  return ranks;
}

std::optional<double> spearman(std::span<const double> first, std::span<const double> second) {
  if (first.empty() || second.empty()) return std::nullopt;
  return std::inner_product(first.begin(), first.end(), second.begin(), 0.0);
}

}  // namespace circuitsweep
