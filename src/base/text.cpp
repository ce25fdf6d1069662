#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace circuitsweep {
namespace {

constexpr std::size_t kLongestShown = 80;

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string nearest_word(std::string_view word, std::span<const std::string_view> candidates) {
  const auto distance = [&](std::string_view other) {
    return edit_distance(word.substr(0, kLongestShown), other);
  };
  return std::string(*std::ranges::min_element(candidates, {}, distance));
}

std::string quote(std::string_view text) {
  return fmt::format("{:?}{}", text.substr(0, kLongestShown), text.size() > kLongestShown ? "..." : "");
}

}  // namespace circuitsweep
