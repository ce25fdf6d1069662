#include "page/map_figure.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <functional>
#include <map>
#include <ranges>
#include <tuple>

#include "page/numbers.h"

namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxTokenRows = 48;
constexpr std::size_t kMaxPanels = 24;
constexpr std::size_t kMaxPanelCells = 12'288;  // in all the panels of a figure
constexpr std::size_t kHoveredCells = 1500;     // a tooltip doubles a cell's markup
constexpr std::string_view kNoScoreFill = "#b8bec5";

// In the order of Map.
constexpr auto kTitles = std::to_array<std::string_view>(
    {"Residual stream entering each layer", "Output of each attention layer", "Output of each MLP",
     "Output of each head", "Output of each head, at one position", "Query of each head", "Key of each head",
     "Value of each head"});
static_assert(kTitles.size() == kMaps.size());

// Equal cells, with the first row at the top. Whole pixels keep seams from showing between them.
struct Grid {
  Point corner;
  Point cell;
  int columns = 0;
  int rows = 0;

  Point at(double column, double row) const { return {corner.x + cell.x * column, corner.y + cell.y * row}; }
  Point size() const { return {cell.x * columns, cell.y * rows}; }
  Point end() const { return at(columns, rows); }
};

// The step between the numbered cells of an axis.
int tick_step(double cell_pixels, double least_pixels) {
  int step = 1;
  while (step * cell_pixels < least_pixels) step *= 2;
  return step;
}

void draw_ground(Svg& svg, const Grid& grid) {
  svg.box({grid.corner.x - 0.5, grid.corner.y - 0.5}, {grid.size().x + 1, grid.size().y + 1},
          {.stroke = kFaint, .fill = shade(0)});
}

void number_columns(Svg& svg, const Grid& grid) {
  for (int column = 0; column < grid.columns; column += tick_step(grid.cell.x, 15))
    svg.text({grid.at(column + 0.5, 0).x, grid.end().y + 9}, std::to_string(column), {.size = 9});
}

// At most `most` positions in their order: the named ones, and then those with the strongest cells.
std::vector<std::size_t> drawn_positions(const MeanMap& map, std::size_t most) {
  std::vector<double> peaks(map.positions.size());
  for (const MeanMap::Cell& cell : map.cells)
    peaks[cell.position] = std::max(peaks[cell.position], cell.strength());
  std::vector drawn(std::from_range, std::views::iota(0UZ, peaks.size()));
  std::ranges::sort(drawn, std::greater(), [&](std::size_t position) {
    return std::tuple(map.positions[position].is_named, peaks[position], position);
  });
  drawn.resize(std::min(drawn.size(), most));
  std::ranges::sort(drawn);
  return drawn;
}

// Where a figure has put its cells.
struct MapLayout {
  std::map<std::size_t, Grid> grids;  // by the positions that are drawn
  double left = 0;                    // of the first grid
  Point end;                          // of the axes' labels
};

// Each position is a row, so that its token can be read without turning it.
MapLayout draw_token_axes(Svg& svg, const MeanMap& map) {
  const std::vector<std::size_t> drawn = drawn_positions(map, kMaxTokenRows);
  double label_width = 0;
  double token_width = 0;
  for (const std::size_t position : drawn) {
    label_width = std::max(label_width, text_width(map.positions[position].label));
    token_width = std::max(token_width, 1.1 * text_width(map.positions[position].token));
  }
  const Point cell{std::clamp(std::floor(400.0 / map.layers), 6.0, 24.0), 17};
  MapLayout layout{.left = std::ceil(label_width + token_width + 20), .end = {0, kBelowTitles}};
  Grid block;
  const auto same_kind = [&](std::size_t a, std::size_t b) {
    return map.positions[a].is_named == map.positions[b].is_named;
  };
  for (const auto positions : drawn | std::views::chunk_by(same_kind)) {
    block = {{layout.left, layout.end.y}, cell, map.layers, static_cast<int>(positions.size())};
    draw_ground(svg, block);
    for (const auto [row, position] : std::views::enumerate(positions)) {
      const auto& [label, token, is_named] = map.positions[position];
      const Grid& grid =
          layout.grids[position] = {block.at(0, static_cast<double>(row)), cell, map.layers, 1};
      const double y = grid.at(0, 0.5).y;
      svg.text({4, y}, label,
               {.anchor = "start", .fill = is_named ? kInk : kFaint, .size = 10, .bold = is_named});
      svg.text({layout.left - 6, y}, token, {.anchor = "end"});
    }
    layout.end.y = block.end().y + 8;
  }
  number_columns(svg, block);
  svg.text({block.at(map.layers / 2.0, 0).x, block.end().y + 24}, "layer");
  layout.end = {block.end().x, block.end().y + 32};
  return layout;
}

// Layers rise against heads, as in the figure of a circuit's nodes. Each position has a panel of its own.
MapLayout draw_head_axes(Svg& svg, const MeanMap& map) {
  const bool by_position = !map.positions.empty();
  const std::size_t most = std::clamp(kMaxPanelCells / map.layers / map.heads, 1UZ, kMaxPanels);
  const std::vector<std::size_t> drawn = by_position ? drawn_positions(map, most) : std::vector{0UZ};
  const double longest = std::max(map.layers, map.heads);
  const double side = by_position ? std::clamp(std::floor(160 / longest), 3.0, 10.0)
                                  : std::clamp(std::floor(400 / longest), 5.0, 20.0);
  const double caption = by_position ? 28 : 0;
  const Point pitch{std::max(side * map.heads + 26, by_position ? 110.0 : 0),
                    side * map.layers + caption + 24};
  const int across = std::max(1, static_cast<int>(1170 / pitch.x));
  MapLayout layout{.left = 40};
  for (const auto [index, position] : std::views::enumerate(drawn)) {
    const int row = static_cast<int>(index) / across;
    const int column = static_cast<int>(index) % across;
    const Grid& grid =
        layout.grids[position] = {{layout.left + pitch.x * column, kBelowTitles + caption + pitch.y * row},
                                  {side, side},
                                  map.heads,
                                  map.layers};
    draw_ground(svg, grid);
    number_columns(svg, grid);
    for (int layer = 0; layer < map.layers; layer += tick_step(side, 11))
      svg.text({grid.corner.x - 4, grid.at(0, map.layers - layer - 0.5).y}, std::to_string(layer),
               {.anchor = "end", .size = 9});
    if (column == 0) svg.text({10, grid.at(0, map.layers / 2.0).y}, "layer", {.angle = -90});
    layout.end = {std::max(layout.end.x, grid.end().x), grid.end().y + 32};
    if (!by_position) continue;
    const auto& [label, token, is_named] = map.positions[position];
    svg.text({grid.corner.x, grid.corner.y - 22}, label,
             {.anchor = "start", .fill = is_named ? kInk : kFaint, .size = 10, .bold = is_named});
    svg.text({grid.corner.x, grid.corner.y - 9}, token, {.anchor = "start"});
  }
  svg.text({layout.left + side * map.heads / 2, layout.end.y - 8}, "head");
  return layout;
}

void draw_cells(Svg& svg, const MeanMap& map, const MapLayout& layout, const Shades& shades) {
  std::size_t drawn = 0;
  for (const MeanMap::Cell& cell : map.cells) {
    const auto found = layout.grids.find(cell.position);
    if (found == layout.grids.end()) continue;
    const Grid& grid = found->second;
    const std::string fill =
        std::isnan(cell.score.value) ? std::string(kNoScoreFill) : shade(shades.depth(cell.score.value));
    const bool hovered = drawn++ < kHoveredCells;
    if (!hovered && fill == shade(0)) continue;
    svg.box(traits(map.row->map).by_head ? grid.at(cell.head, map.layers - 1 - cell.layer)
                                         : grid.at(cell.layer, 0),
            grid.cell, {.fill = fill}, hovered ? map.cell_name(cell) + ": " + with_interval(cell.score) : "");
  }
}

}  // namespace

Figure map_figure(const MeanMap& map, const Shades& shades) {
  const MapRow& row = *map.row;
  const std::string subtitle = std::format("{} · {} · {}", map.model, row.dataset, field_text(row.metric));
  Svg svg(kTitles.at(static_cast<std::size_t>(row.map)), subtitle);
  const MapLayout layout = traits(row.map).by_head ? draw_head_axes(svg, map) : draw_token_axes(svg, map);
  draw_cells(svg, map, layout, shades);
  shades.draw_legend(svg, {layout.left, layout.end.y + 8}, "score");
  return {.name = subtitle + " " + field_text(row.map),
          .svg = svg.finish({layout.end.x + 8, layout.end.y + 36}),
          .caption =
              layout.grids.size() < map.positions.size()
                  ? std::format("{} of the {} positions: the named ones, and those with the strongest cells.",
                                layout.grids.size(), map.positions.size())
                  : ""};
}

}  // namespace circuitsweep::page
