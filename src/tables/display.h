#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tables/csv.h"

// Text for a terminal.
namespace circuitsweep {

constexpr bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }  // in UTF-8
std::size_t characters(std::string_view text);

// Columns padded with spaces, and control characters replaced.
std::string aligned(const std::vector<Fields>& rows);

// The first rows of summary.csv. What they have in common is said once, above them.
class Display {
 public:
  explicit Display(Fields header) : header_(std::move(header)) {}

  void add(std::size_t place, const Fields& row);  // each row of the table, in any order
  std::string text(std::string_view criterion) const;

 private:
  const std::string& field(const Fields& row, std::string_view column) const;
  Fields result_fields(const Fields& row, std::string_view criterion) const;

  Fields header_;
  std::vector<Fields> rows_;
  std::size_t total_ = 0;
};

}  // namespace circuitsweep
