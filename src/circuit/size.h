#pragma once

#include <bit>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace circuitsweep {

// How many members a circuit takes from a ranking: a count, a percentage, or the fewest to meet a threshold.
// `acdc` has a tau in place of each size, and its circuit is all that the tau leaves.
class Size {
 public:
  // Reads "100", "0.5%" or "smallest". Anything else throws an InputError whose message starts with `origin`.
  static Size parse(std::string_view text, std::string_view origin);
  static std::vector<Size> mib();  // 0.1% 0.2% 0.5% 1% 2% 5% 10% 20% 50% 100%
  static Size of_tau(double tau);  // "tau=0.01"; it must be positive
  static bool names_tau(std::string_view text) { return text.starts_with("tau="); }

  const std::string& text() const { return text_; }  // as the job wrote it
  bool is_smallest() const { return kind_ == Kind::Smallest; }
  bool is_tau() const { return kind_ == Kind::Tau; }
  bool is_listed() const { return !is_smallest() && !is_tau(); }  // Only these have a count and a fraction.
  double tau() const { return std::bit_cast<double>(units_); }

  // The number of members, out of `total`. A percentage is rounded down, in exact arithmetic. A count above
  // `total` throws an InputError whose message starts with `origin`.
  std::size_t count(std::size_t total, std::string_view origin) const;
  double fraction(std::size_t total) const;  // The nominal fraction, before rounding and pruning.

  // Sizes compare by value, so "1%" equals "1.0%".
  std::strong_ordering operator<=>(const Size& other) const {
    return std::tie(kind_, units_) <=> std::tie(other.kind_, other.units_);
  }
  bool operator==(const Size& other) const { return std::is_eq(*this <=> other); }

 private:
  enum class Kind { Count, Percentage, Smallest, Tau };

  std::string text_;
  Kind kind_ = Kind::Count;
  std::uint64_t units_ = 0;  // the count, billionths of the total, or the bits of the tau
};

}  // namespace circuitsweep
