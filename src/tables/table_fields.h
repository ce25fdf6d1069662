#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>

#include "stats/bootstrap.h"
#include "tables/csv.h"

// The pieces that the CSV files' rows are made of.
namespace circuitsweep {

// The labels, or their column names, less those that a table averages over.
template <class Names>
Fields label_fields(const Names& labels, std::initializer_list<std::size_t> without = {}) {
  Fields fields;
  for (std::size_t column = 0; column < labels.size(); ++column) {
    if (std::ranges::count(without, column) == 0) fields.push_back(text_field(std::string(labels[column])));
  }
  return fields;
}

// Those labels alone, in that order.
template <class Names>
Fields chosen_labels(const Names& labels, std::initializer_list<std::size_t> columns) {
  Fields fields;
  for (const std::size_t column : columns) fields.push_back(text_field(std::string(labels[column])));
  return fields;
}

inline Fields operator+(Fields left, const Fields& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

inline Fields interval_fields(const std::optional<Estimate>& estimate) {
  return estimate ? Fields{number_field(estimate->low), number_field(estimate->high)} : Fields(2);
}

inline std::string value_field(const std::optional<Estimate>& estimate) {
  return estimate ? number_field(estimate->value) : "";
}

inline Fields estimate_fields(const std::optional<Estimate>& estimate) {
  return Fields{value_field(estimate)} + interval_fields(estimate);
}

}  // namespace circuitsweep
