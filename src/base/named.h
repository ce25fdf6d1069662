#pragma once

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "circuitsweep/named.h"

// Look-ups in the tables that give values the names that users see, such as kMetrics and kInterventions. A
// table's rows are structs with a `name` and a `value`, and may have more.
namespace circuitsweep {

template <class Table, class T>
constexpr std::string_view name_in(const Table& table, const T& value) {
  const auto row = std::ranges::find(table, value, &Table::value_type::value);
  if (row == table.end()) throw std::logic_error("a value is missing from its table of names");
  return row->name;
}

template <class Table>
constexpr auto value_in(const Table& table, std::string_view name) {
  const auto row = std::ranges::find(table, name, &Table::value_type::name);
  // The type is spelt out, because deduction would not wrap a value that is itself an optional.
  using Found = std::optional<decltype(Table::value_type::value)>;
  return row == table.end() ? Found() : Found(std::in_place, row->value);
}

}  // namespace circuitsweep
