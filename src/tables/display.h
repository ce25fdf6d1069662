#pragma once

#include <cstddef>
#include <span>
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

// Shows the cells of the first maps whose scores are furthest from 0, in one table for each site, seed and
// metric.
class MapDisplay {
 public:
  void add(std::span<const MapRow> grid);
  std::string text() const;

 private:
  struct Table {
    std::string heading;
    double clean = kNoValue;
    double corrupt = kNoValue;
    std::string note;
    std::vector<Fields> lines;
  };

  std::vector<Table> tables_;
  std::size_t grids_ = 0;
};

}  // namespace circuitsweep
