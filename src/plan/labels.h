#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/columns.h"
#include "circuit/names.h"
#include "circuit/select.h"
#include "circuitsweep/intervention.h"
#include "circuitsweep/map.h"
#include "circuitsweep/metric.h"

// The columns that say which cell a row is about. A table that averages over some labels leaves them out, so
// they come in groups.
namespace circuitsweep {

constexpr const auto& names_of(Level) { return kLevels; }
constexpr const auto& names_of(Ranking) { return kRankings; }
constexpr const auto& names_of(Intervention) { return kInterventions; }
constexpr const auto& names_of(Metric) { return kMetrics; }
constexpr const auto& names_of(Map) { return kMaps; }

template <>
inline std::string field_text(const MapPosition& value) {
  return std::holds_alternative<int>(value) ? std::to_string(std::get<int>(value))
                                            : std::get<std::string>(value);
}

// A table puts an apostrophe before a name that starts with a minus sign, so no name is read as a number.
template <>
inline std::optional<MapPosition> parse_field(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const std::optional<int> number = parse_number<int>(text);
  return number && *number < 0 ? MapPosition(*number) : MapPosition(std::string(text));
}

// What the cells of a series have in common.
struct SeriesLabels {
  std::string model;
  std::string dataset;
  std::string circuit;  // NAME@DATASET for a discovered circuit that is scored on a control dataset
  Level level = Level::Edge;
  std::optional<Ranking> ranking;  // none for a file circuit

  auto operator<=>(const SeriesLabels&) const = default;

  constexpr void columns(this auto& row, auto&& column) {
    column("model", row.model);
    column("dataset", row.dataset);
    column("circuit", row.circuit);
    column("level", row.level);
    column("ranking", row.ranking);
  }
};

// One size of a series.
struct CircuitLabels : SeriesLabels {
  std::string size;  // as the job wrote it; empty for a file circuit

  constexpr void columns(this auto& row, auto&& column) {
    row.SeriesLabels::columns(column);
    column("size", row.size);
  }
};

// How a circuit is measured.
struct VariantLabels {
  Intervention intervention;
  Metric metric = Metric::LogitDiff;

  constexpr void columns(this auto& row, auto&& column) {
    column("intervention", row.intervention);
    column("metric", row.metric);
  }
};

// The cells that differ only in their seed.
struct SummaryLabels : CircuitLabels, VariantLabels {
  constexpr void columns(this auto& row, auto&& column) {
    row.CircuitLabels::columns(column);
    row.VariantLabels::columns(column);
  }
};

struct CellLabels : SummaryLabels {
  std::uint64_t seed = 0;

  constexpr void columns(this auto& row, auto&& column) {
    row.CircuitLabels::columns(column);
    column("seed", row.seed);
    row.VariantLabels::columns(column);
  }
};

// A cell of a map. An axis that the map lacks is empty.
struct MapLabels {
  std::string model;
  std::string dataset;
  Map map = Map::Residual;
  int layer = 0;
  std::optional<int> head;
  std::optional<MapPosition> position;
  std::uint64_t seed = 0;
  Metric metric = Metric::LogitDiff;

  constexpr void columns(this auto& row, auto&& column) {
    column("model", row.model);
    column("dataset", row.dataset);
    column("map", row.map);
    column("layer", row.layer);
    column("head", row.head);
    column("position", row.position);
    column("seed", row.seed);
    column("metric", row.metric);
  }
};

struct Cell;
struct Plan;
CellLabels labels_of(const Plan& plan, const Cell& cell);     // for a circuit's cell
MapLabels map_labels_of(const Plan& plan, const Cell& cell);  // for a map's cell

template <class Labels>
Fields label_texts(const Labels& labels) {
  Fields texts;
  labels.columns([&](std::string_view, const auto& value) { texts.push_back(field_text(value)); });
  return texts;
}

// Gives "model=gpt2 dataset=ioi ...", for messages. Empty labels are left out.
inline std::string describe_labels(const Fields& names, const Fields& texts) {
  Fields parts;
  for (const auto& [name, text] : std::views::zip(names, texts)) {
    if (!text.empty()) parts.push_back(std::format("{}={}", name, text));
  }
  return join(parts, " ");
}

inline std::string describe(const CellLabels& labels) {
  return describe_labels(column_names<CellLabels>(), label_texts(labels));
}

std::string describe(const Plan& plan, const Cell& cell);  // for a cell of either kind

}  // namespace circuitsweep
