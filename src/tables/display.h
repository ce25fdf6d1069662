#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "tables/rows.h"

// Text for a terminal.
namespace circuitsweep {

constexpr bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }  // in UTF-8
std::size_t characters(std::string_view text);

// Pads the columns with spaces, and replaces control characters.
std::string aligned(const std::vector<Fields>& rows);

// Shows the first rows of summary.csv. A label that they all have in common is said once, above the table.
class SummaryDisplay {
 public:
  void add(std::size_t place, const SummaryRow& row);  // takes every row of summary.csv, in any order
  std::string text(Criterion criterion) const;

 private:
  std::vector<SummaryRow> rows_;
  std::size_t total_ = 0;
};

}  // namespace circuitsweep
