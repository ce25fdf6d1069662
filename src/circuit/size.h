#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace circuitsweep {

// How many members a circuit takes from a ranking: a count, a percentage, or the fewest to meet a threshold.
class Size {
 public:
  // Reads "100", "0.5%" or "smallest". Anything else throws an InputError whose message starts with `origin`.
  static Size parse(std::string_view text, std::string_view origin);
  static std::vector<Size> mib();  // 0.1% 0.2% 0.5% 1% 2% 5% 10% 20% 50% 100%

  const std::string& text() const { return text_; }  // as the job wrote it
  bool is_smallest() const { return smallest_; }     // A search finds the count, and there is no fraction.

  // The number of members, out of `total`. A percentage is rounded down, in exact arithmetic. A count above
  // `total` throws an InputError whose message starts with `origin`.
  std::size_t count(std::size_t total, std::string_view origin) const;
  double fraction(std::size_t total) const;  // The nominal fraction, before rounding and pruning.

  // Sizes compare by value, so "1%" equals "1.0%".
  std::strong_ordering operator<=>(const Size& other) const {
    return std::tie(smallest_, percentage_, units_) <=>
           std::tie(other.smallest_, other.percentage_, other.units_);
  }
  bool operator==(const Size& other) const { return std::is_eq(*this <=> other); }

 private:
  std::string text_;
  bool smallest_ = false;
  bool percentage_ = false;
  std::uint64_t units_ = 0;  // the count, or billionths of the total
};

}  // namespace circuitsweep
