#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "page/document.h"

namespace circuitsweep::page {

inline constexpr std::size_t kMaxMatrixSide = 16;

struct Matrix {
  struct Cell {
    double value = 0;  // 1 has the deepest shade
    std::string note;
    bool outlined = false;
  };

  std::string title;
  std::string subtitle;
  std::vector<std::string> rows;
  std::vector<std::string> columns;
  std::map<std::pair<std::size_t, std::size_t>, Cell> cells;  // by row and column; others are blank
};

// Draws a limited number of matrices, of which all but the first few are folded away. Only the first
// kMaxMatrixSide rows and columns of a matrix are drawn. `file` is named as the place that has the rest.
void add_matrices(Document& document, const std::vector<Matrix>& matrices, std::string_view file);

}  // namespace circuitsweep::page
