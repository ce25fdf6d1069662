#include "base/text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <format>
#include <functional>
#include <utility>
#include <vector>

namespace circuitsweep {
namespace {

constexpr std::size_t kLongestShown = 80;
constexpr std::size_t kLongestNumber = 24;

std::size_t edit_distance(std::string_view a, std::string_view b) {
  auto row = std::views::iota(0UZ, b.size() + 1) | std::ranges::to<std::vector>();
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
  const auto distance = std::bind_front(edit_distance, word.substr(0, kLongestShown));
  return std::string(*std::ranges::min_element(candidates, {}, distance));
}

std::string quote(std::string_view text) {
  return std::format("{:?}{}", text.substr(0, kLongestShown), text.size() > kLongestShown ? "..." : "");
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string out;
  out.reserve(text.size());
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    out.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  out.append(text);
  return out;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

char* put_shortest_text(char* out, double value) {
  const bool plain = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  return std::to_chars(out, out + kLongestNumber, value, format).ptr;
}

std::string shortest_text(double value) {
  std::array<char, kLongestNumber> digits{};
  return {digits.data(), put_shortest_text(digits.data(), value)};
}

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace circuitsweep
