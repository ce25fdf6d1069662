#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace circuitsweep {

// How many edges or nodes a circuit takes from a ranking: a count, a percentage of all there are, or
// the fewest that meet the threshold.
class Size {
 public:
  // "100", "0.5%" or "smallest". Throws InputError, which starts with `origin`, on anything else.
  static Size parse(std::string_view text, std::string_view origin);
  static std::vector<Size> mib();  // 0.1% 0.2% 0.5% 1% 2% 5% 10% 20% 50% 100%

  const std::string& text() const { return text_; }  // as the job wrote it
  bool is_smallest() const { return smallest_; }     // a search finds its count, and it has no fraction

  // A percentage is rounded down, in exact arithmetic. Throws InputError, which starts with `origin`,
  // where a count is above `total`.
  std::size_t count(std::size_t total, std::string_view origin) const;
  double fraction(std::size_t total) const;  // nominal, before rounding and pruning: the axis of a curve

  // By value: "1%" equals "1.0%".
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
