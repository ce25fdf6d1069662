#pragma once

#include <charconv>
#include <format>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "circuitsweep/error.h"

namespace circuitsweep {

// The candidate at the least edit distance from `word`, for "did you mean". `candidates` must not be empty.
std::string nearest_word(std::string_view word, std::span<const std::string_view> candidates);

// Makes a user's text fit for a message: quoted, cut short, and with control characters escaped.
std::string quote(std::string_view text);

std::string_view trim(std::string_view text);   // Removes ASCII white space from both ends.
std::string lower_case(std::string_view text);  // Changes only ASCII letters.
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// The items of a range, each as std::format writes it, with `separator` between them.
template <std::ranges::input_range Range>
std::string join(Range&& items, std::string_view separator) {
  std::string text;
  std::string_view gap;
  for (const auto& item : items) text += std::format("{}{}", std::exchange(gap, separator), item);
  return text;
}

// The fewest digits that read back as `value`, laid out as Python does it: with an exponent only below 1e-4
// and from 1e16 on. std::format's "{}" would write 0.0001 as 1e-04, and 100000 as 1e+05.
std::string shortest_text(double value);
char* put_shortest_text(char* out, double value);  // Needs room for 24 bytes, and returns their end.

bool is_hex(std::string_view text, std::size_t digits);  // Accepts only lower case, as in a hash.

// Empty unless the whole of `text` is a number that fits in a T.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::string environment_variable(const char* name);  // Empty if the variable is not set.

// Returns action(), and puts `origin`, such as a file's name, before the message of any InputError.
auto with_origin(std::string_view origin, const auto& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(std::format("{}: {}", origin, error.what()));
  }
}

}  // namespace circuitsweep
