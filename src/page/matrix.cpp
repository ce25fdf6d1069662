#include "page/matrix.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "page/numbers.h"
#include "page/svg.h"

namespace circuitsweep::page {
namespace {

constexpr Point kCellSize{72, 36};
constexpr std::size_t kLongestLabel = 56;
constexpr std::size_t kMaxMatrices = 36;
constexpr std::size_t kOpenMatrices = 6;

std::vector<std::string> labels_of(const std::vector<std::string>& names) {
  const auto label = [](const std::string& name) { return shortened(name, kLongestLabel); };
  return {std::from_range, names | std::views::take(kMaxMatrixSide) | std::views::transform(label)};
}

double widest(const std::vector<std::string>& labels) {
  double width = 0;
  for (const std::string& label : labels) width = std::max(width, text_width(label));
  return width;
}

void draw_cell(Svg& svg, Point corner, const Matrix::Cell& cell) {
  const double depth = 0.6 * std::clamp(cell.value, -1.0, 1.0);  // light enough to read dark text on
  svg.box({corner.x + 1, corner.y + 1}, {kCellSize.x - 2, kCellSize.y - 2},
          {.stroke = cell.outlined ? kInk : "none", .width = 2, .fill = shade(depth)});
  svg.text({corner.x + kCellSize.x / 2, corner.y + 13}, decimal(cell.value, 2), {.size = 12, .bold = true});
  svg.text({corner.x + kCellSize.x / 2, corner.y + 26}, cell.note, {.size = 9});
}

Figure draw_matrix(const Matrix& matrix) {
  const std::vector<std::string> rows = labels_of(matrix.rows);
  const std::vector<std::string> columns = labels_of(matrix.columns);
  const bool slanted = widest(columns) > kCellSize.x;
  const Point origin{widest(rows) + 12, 60 + (slanted ? widest(columns) / 2 : 0)};
  const auto corner = [&](std::size_t row, std::size_t column) {
    return Point{origin.x + kCellSize.x * static_cast<double>(column),
                 origin.y + kCellSize.y * static_cast<double>(row)};
  };
  Svg svg(matrix.title, matrix.subtitle);
  for (std::size_t column = 0; column < columns.size(); ++column) {
    svg.text({corner(0, column).x + kCellSize.x / (slanted ? 3 : 2), origin.y - 9}, columns[column],
             slanted ? Lettering{.anchor = "start", .angle = -30} : Lettering());
  }
  for (std::size_t row = 0; row < rows.size(); ++row)
    svg.text({origin.x - 6, corner(row, 0).y + kCellSize.y / 2}, rows[row], {.anchor = "end"});
  for (const auto& [at, cell] : matrix.cells) {
    if (at.first < rows.size() && at.second < columns.size())
      draw_cell(svg, corner(at.first, at.second), cell);
  }
  const Point end = corner(rows.size(), columns.size());
  const bool cut = std::max(matrix.rows.size(), matrix.columns.size()) > kMaxMatrixSide;
  return {matrix.title + " " + matrix.subtitle, svg.finish({end.x + 4, end.y + 6}),
          cut ? std::format("The first {} × {} of {} × {}.", rows.size(), columns.size(), matrix.rows.size(),
                            matrix.columns.size())
              : ""};
}

}  // namespace

void add_matrices(Document& document, const std::vector<Matrix>& matrices, std::string_view file) {
  Figures first;
  Figures others;
  for (std::size_t i = 0; i < std::min(matrices.size(), kMaxMatrices); ++i)
    (i < kOpenMatrices ? first : others).items.push_back(draw_matrix(matrices[i]));
  append(document, std::move(first));
  if (others.items.empty()) return;
  append(document, Fold{std::format("{} more", others.items.size())});
  append(document, std::move(others));
  note_omitted(document, kMaxMatrices, matrices.size(), "matrices", file);
  append(document, FoldEnd{});
}

}  // namespace circuitsweep::page
