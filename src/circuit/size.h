#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace circuitsweep {

// How many edges or nodes a circuit takes from a ranking: a count, or a percentage of all there are.
class Size {
 public:
  // "100" or "0.5%". Throws InputError, which starts with `origin`, on anything else.
  static Size parse(std::string_view text, std::string_view origin);
  static std::vector<Size> mib();  // 0.1% 0.2% 0.5% 1% 2% 5% 10% 20% 50% 100%

  const std::string& text() const { return text_; }  // as the job wrote it

  // A percentage is rounded down, in exact arithmetic. Throws InputError, which starts with `origin`,
  // where a count is above `total`.
  std::size_t count(std::size_t total, std::string_view origin) const;
  double fraction(std::size_t total) const;  // nominal, before rounding and pruning: the axis of a curve

  // By value: "1%" equals "1.0%".
  std::strong_ordering operator<=>(const Size& other) const {
    return std::tie(percentage_, units_) <=> std::tie(other.percentage_, other.units_);
  }
  bool operator==(const Size& other) const { return std::is_eq(*this <=> other); }

 private:
  std::string text_;
  bool percentage_ = false;
  std::uint64_t units_ = 0;  // the count, or billionths of the total
};

}  // namespace circuitsweep
