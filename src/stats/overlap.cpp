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
