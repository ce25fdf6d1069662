#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace circuitsweep {

// A circuit's members, as a bit set of the whole numbers below a bound.
class MemberSet {
 public:
  MemberSet(std::span<const std::uint32_t> members, std::size_t bound);

  std::size_t size() const;
  std::size_t shared_with(const MemberSet& other) const;
  std::size_t bytes() const { return words_.size() * sizeof(std::uint64_t); }
  MemberSet& operator&=(const MemberSet& other);
  MemberSet& operator|=(const MemberSet& other);

 private:
  std::vector<std::uint64_t> words_;
};

// The sizes of two sets, of their intersection and of their universe. "By chance" means for uniformly drawn
// sets of the same sizes. The Jaccard and Dice indices are NaN if both sets are empty.
struct Overlap {
  double first = 0;
  double second = 0;
  double shared = 0;
  double universe = 1;

  double jaccard() const { return shared / (first + second - shared); }
  double dice() const { return 2 * shared / (first + second); }
  double shared_by_chance() const { return first * second / universe; }
  double jaccard_by_chance() const { return Overlap{first, second, shared_by_chance()}.jaccard(); }
};

Overlap overlap(const MemberSet& first, const MemberSet& second, std::size_t universe);

// The values' ranks, with ties averaged, centred and of length 1. Empty if all values are equal.
std::vector<double> unit_ranks(std::span<const double> values);

// The rank correlation, from two results of unit_ranks. It is empty if either of them is.
std::optional<double> spearman(std::span<const double> first, std::span<const double> second);

}  // namespace circuitsweep
