#include "page/maps.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <ranges>
#include <variant>

#include "base/text.h"
#include "page/numbers.h"
#include "page/svg.h"
#include "tables/csv.h"

namespace circuitsweep::page {
namespace {

using MapRows = std::vector<const MapRow*>;

constexpr std::size_t kLongestText = 20;  // characters, of a token or a position's name

// A token such as " =" is far more common than one that starts with an apostrophe and goes on like a formula.
std::string visible_text(std::string text) {
  if (text.starts_with('\'') && guard_formula(text.substr(1)) == text) text.erase(0, 1);
  text = replace_all(replace_all(text, "\n", "↵"), "\t", "⇥");
  return shortened(trim(text).empty() ? replace_all(text, " ", "␣") : std::string(trim(text)), kLongestText);
}

// Seeds evaluate different rows, whose tokens may differ.
MeanMap::Position position_of(const MapRows& rows) {
  const MapRow& first = *rows.front();
  const bool varies = std::ranges::any_of(rows, [&](const MapRow* row) { return row->token != first.token; });
  const int* number = std::get_if<int>(&first.position.value());
  return {.label = number ? decimal(*number, 0) : visible_text(field_text(first.position)),
          .token = visible_text(first.token + (varies && !first.token.ends_with("…") ? "…" : "")),
          .is_named = number == nullptr};
}

// A seed whose prompts are all too short for a position has no row for it, and patching changes nothing
// there.
Estimate mean_score(const MapRows& rows, std::size_t seeds) {
  Estimate mean = rows.size() < seeds ? Estimate{0, 0, 0} : Estimate{0, kNoValue, kNoValue};
  for (const MapRow* row : rows) {
    mean.value += row->score.value / static_cast<double>(seeds);
    mean.low = std::fmin(mean.low, row->score.low);
    mean.high = std::fmax(mean.high, row->score.high);
  }
  return std::isnan(mean.value) ? kNoEstimate : mean;
}

void check_row(const MapRow& row, const Run& run) {
  const Graph& graph = run.graph(row.model, MapRow::kFile);
  const MapTraits& axes = traits(row.map);
  const int head = row.head.value_or(0);
  if (row.layer >= 0 && row.layer < graph.layers && head >= 0 && head < graph.heads &&
      row.head.has_value() == axes.by_head && row.position.has_value() == axes.by_position)
    return;
  throw InputError(std::format("{}: row {} is no cell of the map `{}` of a model with {}",
                               (run.folder / MapRow::kFile).string(), &row - run.rows<MapRow>().data() + 1,
                               axes.name, describe(graph)));
}

void add_cells(MeanMap& map, const MapRows& rows) {
  std::vector<MapRows> by_position = group_by(rows, &MapRow::position);
  if (traits(map.row->map).by_position) {
    std::ranges::stable_sort(by_position, {}, [](const MapRows& same) {
      const int* number = std::get_if<int>(&same.front()->position.value());
      return number ? *number : 0;
    });
    map.positions.assign_range(by_position | std::views::transform(position_of));
  }
  for (std::size_t position = 0; position < by_position.size(); ++position) {
    for (const MapRows& seeds : group_by(by_position[position], &MapRow::layer, &MapRow::head)) {
      map.cells.push_back({.layer = seeds.front()->layer,
                           .head = seeds.front()->head.value_or(0),
                           .position = position,
                           .score = mean_score(seeds, map.seeds)});
    }
  }
  std::ranges::stable_sort(map.cells, std::greater(), &MeanMap::Cell::strength);
}

MeanMap mean_map(const MapRows& rows) {
  const std::vector<MapRows> seeds = group_by(rows, &MapRow::seed);
  MeanMap map{.row = rows.front(), .model = rows.front()->model, .seeds = seeds.size()};
  for (const MapRows& of_seed : seeds) {
    const auto count = static_cast<double>(seeds.size());
    map.examples += static_cast<double>(of_seed.front()->examples) / count;
    map.clean += of_seed.front()->clean / count;
    map.corrupt += of_seed.front()->corrupt / count;
  }
  for (const MapRow* row : rows) {
    map.layers = std::max(map.layers, row->layer + 1);
    map.heads = std::max(map.heads, row->head.value_or(0) + 1);
    if (row->status != kOkStatus) ++map.cautions[row->status];
    if (!row->note.empty()) ++map.cautions[row->note];
  }
  add_cells(map, rows);
  return map;
}

}  // namespace

double MeanMap::Cell::strength() const { return std::isfinite(score.value) ? std::abs(score.value) : 0; }

std::string MeanMap::cell_name(const Cell& cell) const {
  std::string name = std::format("layer {}", cell.layer);
  if (traits(row->map).by_head) name += std::format(", head {}", cell.head);
  if (positions.empty()) return name;
  const Position& at = positions[cell.position];
  return std::format("{}, position {}{}", name, at.label, at.token.empty() ? "" : " “" + at.token + "”");
}

std::vector<MeanMap> mean_maps(const Runs& runs) {
  std::vector<MeanMap> maps;
  for (const Run& run : runs) {
    MapRows rows;
    for (const MapRow& row : run.rows<MapRow>()) {
      check_row(row, run);
      rows.push_back(&row);
    }
    for (const MapRows& of_map :
         group_by(rows, &MapRow::model, &MapRow::dataset, &MapRow::map, &MapRow::metric)) {
      maps.push_back(mean_map(of_map));
      if (runs.size() > 1) maps.back().model += ", in " + run.name;
    }
  }
  return maps;
}

}  // namespace circuitsweep::page
