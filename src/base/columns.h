#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <format>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/named.h"
#include "base/text.h"

// Ties the fields of a struct to named columns. A row is a struct with a member function `columns`, which
// calls its argument as column(name, field) for each column in order. That one list gives the header, and
// drives both writing and reading. tables/rows.h has the rows of the CSV files.
//
// A field is a string, a double, an integer, a value that has a names_of overload, or an optional of those.
namespace circuitsweep {

using Fields = std::vector<std::string>;

// A double that does not exist. Its text is empty, like that of an empty optional.
inline constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();
inline constexpr int kTableDigits = 9;  // the significant digits with which a double is written

inline constexpr auto kYesNo = std::to_array<Named<bool>>({{"yes", true}, {"no", false}});
constexpr const auto& names_of(std::same_as<bool> auto) { return kYesNo; }

template <class T>
std::string field_text(const T& value) {
  if constexpr (std::same_as<T, std::string>) {
    return value;
  } else if constexpr (std::same_as<T, double>) {
    return std::isnan(value) ? "" : std::format("{:.{}g}", value + 0.0, kTableDigits);  // -0 + 0 is 0
  } else if constexpr (requires { value.has_value(); }) {
    return value ? field_text(*value) : "";
  } else if constexpr (requires { names_of(value); }) {
    return std::string(name_in(names_of(value), value));
  } else {
    return std::to_string(value);
  }
}

// The inverse of field_text. The result is empty if `text` is not that of a T.
template <class T>
std::optional<T> parse_field(std::string_view text) {
  if constexpr (std::same_as<T, std::string>) {
    return std::string(text);
  } else if constexpr (std::same_as<T, double>) {
    return text.empty() ? kNoValue : parse_number<double>(text);
  } else if constexpr (requires(T value) { value.has_value(); }) {
    const T value = parse_field<typename T::value_type>(text);
    return value || text.empty() ? std::make_optional(value) : std::nullopt;
  } else if constexpr (requires { names_of(T()); }) {
    return value_in(names_of(T()), text);
  } else {
    return parse_number<T>(text);
  }
}

// Converts to any type that one column can hold, but not to a struct of several columns.
struct AnyField {
  template <class T>
    requires(!std::is_aggregate_v<T> || requires { names_of(T()); })
  operator T() const;
};

// Counts a row's fields, with those of its bases and nested structs, as the most initialisers that it takes.
template <class Row, class... Counted>
consteval std::size_t count_fields() {
  if constexpr (requires { Row{Counted()..., AnyField()}; }) {
    return count_fields<Row, Counted..., AnyField>();
  } else {
    return sizeof...(Counted);
  }
}

template <class Row>
constexpr Fields column_names() {
  Fields names;
  Row row{};
  row.columns([&](std::string_view name, const auto&) { names.emplace_back(name); });
  return names;
}

template <class Row>
inline constexpr bool kHasEveryColumn = column_names<Row>().size() == count_fields<Row>();

// The text of the column with that name, which is empty if the row has no such column.
template <class Row>
std::string column_text(const Row& row, std::string_view wanted) {
  std::string text;
  row.columns([&](std::string_view name, const auto& value) {
    if (name == wanted) text = field_text(value);
  });
  return text;
}

}  // namespace circuitsweep
