#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "report/csv.h"

namespace circuitsweep {

// The first rows of summary.csv, for a terminal. What they have in common is said once, above them.
class Display {
 public:
  explicit Display(Fields header) : header_(std::move(header)) {}

  void add(const Fields& row);
  std::string text(std::string_view criterion) const;

 private:
  const std::string& field(const Fields& row, std::string_view column) const;
  Fields result_fields(const Fields& row, std::string_view criterion) const;

  Fields header_;
  std::vector<Fields> rows_;
  std::size_t left_out_ = 0;
};

}  // namespace circuitsweep
