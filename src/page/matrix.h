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

// Draws the first kMaxMatrixSide rows and columns, and says so in the caption if there are more.
Figure draw_matrix(const Matrix& matrix);

// The first few figures under an open fold, and the others, up to a limit, under a closed one.
void add_matrices(Document& document, const std::vector<Matrix>& matrices, const std::string& file);
inline constexpr std::size_t kMaxMatrices = 36;

}  // namespace circuitsweep::page
