#include "tables/tables.h"

#include <span>
#include <utility>

#include "tables/display.h"
#include "tables/map_rows.h"
#include "tables/study_tables.h"

namespace circuitsweep {
namespace {

SummaryRow summary_row(const Job& job, const SummaryLabels& labels, std::span<const ScoredCell> seeds) {
  return summarize(labels, seeds, job.criterion, job.threshold);
}

// Adds a row for each seed, and a row for their mean if there are several.
void add_curves(CsvText<CurveRow>& table, const Plan& plan, Scorer& scorer, const Series& series,
                int variant) {
  const std::size_t sizes = curve_points(plan, series).size();
  if (sizes < 2) return;
  const CellLabels labels = labels_of(plan, plan.cell_at(series, 0, 0, variant));
  const Areas areas = scorer.areas(series, variant);
  const bool over_mib_sizes = are_mib_sizes(plan.entry_of(series).sizes);
  const auto add = [&](std::string seed, std::size_t first_curve, std::size_t curves) {
    CurveRow row{labels, labels};  // the labels of the series, and those of the variant
    row.seed = std::move(seed);
    row.sizes = sizes;
    row.area = mean_estimate(std::span(areas.area).subspan(first_curve, curves)).value_or(kNoEstimate);
    row.distance =
        mean_estimate(std::span(areas.distance).subspan(first_curve, curves)).value_or(kNoEstimate);
    if (over_mib_sizes) {
      row.cpr = row.area;
      row.cmd = row.distance;
    }
    table.add(row);
  };
  std::size_t next_curve = 0;
  for (int seed = 0; seed < series.seeds; ++seed) {
    const std::size_t curves = areas.has_curve[seed] ? 1 : 0;
    add(field_text(plan.job().seeds[seed]), next_curve, curves);
    next_curve += curves;
  }
  if (series.seeds > 1) add("mean", 0, areas.complete() ? next_curve : 0);
}

// The tables that have rows for every series.
struct CellTables {
  CsvText<SweepRow> sweep;
  CsvText<SummaryRow> summary;
  CsvText<CurveRow> curves;
  std::size_t summary_rows = 0;
  SummaryDisplay display;
  std::map<std::string, std::size_t> failed_cells;
};

// Scores one variant at a time, because its cells use the same resampled runs, which the Scorer then still
// holds. That is not the order of the tables, so each line is first put in its place.
void add_series(CellTables& tables, const Plan& plan, Scorer& scorer, const Series& series) {
  std::vector<std::string> summary_lines(series.sizes * series.variants);
  std::vector<std::string> sweep_lines(summary_lines.size() * series.seeds);
  for (int variant = 0; variant < series.variants; ++variant) {
    for (int size = 0; size < series.sizes; ++size) {
      std::vector<ScoredCell> seeds;
      SummaryRow summary;
      for (int seed = 0; seed < series.seeds; ++seed) {
        const Cell& cell = plan.cell_at(series, size, seed, variant);
        const CellLabels labels = labels_of(plan, cell);
        summary = summary_row(plan.job(), labels, {&seeds.emplace_back(scorer.score(cell)), 1});
        sweep_lines[&cell - &plan.cells[series.first_cell]] = csv_line(fields_of(SweepRow{labels, summary}));
        if (summary.status.starts_with(kFailedStatus)) ++tables.failed_cells[summary.status];
      }
      if (series.seeds > 1) summary = summary_row(plan.job(), summary, seeds);
      const std::size_t place = static_cast<std::size_t>(size) * series.variants + variant;
      summary_lines[place] = csv_line(fields_of(summary));
      tables.display.add(tables.summary_rows + place, summary);
    }
    add_curves(tables.curves, plan, scorer, series, variant);
  }
  for (const std::string& line : sweep_lines) tables.sweep.text += line;
  for (const std::string& line : summary_lines) tables.summary.text += line;
  tables.summary_rows += summary_lines.size();
}

void add_maps(SweepTables& tables, const Plan& plan, Scorer& scorer) {
  CsvText<MapRow> table;
  MapDisplay display;
  MapRows map_rows(plan, scorer);
  for (const MapGrid& grid : plan.grids) {
    const std::vector<MapRow> rows = map_rows.of(grid);
    display.add(rows);
    for (const MapRow& row : rows) {
      table.add(row);
      tables.map_scores.push_back(row.score);
      if (row.status.starts_with(kFailedStatus)) ++tables.failed_cells[row.status];
    }
  }
  tables.files.emplace(MapRow::kFile, std::move(table.text));
  tables.display += (tables.display.empty() || plan.map_cells().empty() ? "" : "\n") + display.text();
}

}  // namespace

Fields sweep_row(const Plan& plan, const Cell& cell, const ScoredCell& scored) {
  const CellLabels labels = labels_of(plan, cell);
  return fields_of(SweepRow{labels, summary_row(plan.job(), labels, {&scored, 1})});
}

SweepTables make_tables(const Plan& plan, Scorer& scorer) {
  CellTables cells;
  for (const Series& series : plan.series) add_series(cells, plan, scorer, series);
  SweepTables tables{.display = cells.display.text(plan.job().criterion),
                     .failed_cells = std::move(cells.failed_cells)};
  const auto add = [&]<class Row>(CsvText<Row> table) {
    tables.files.emplace(Row::kFile, std::move(table.text));
  };
  add(std::move(cells.sweep));
  add(std::move(cells.summary));
  add(std::move(cells.curves));
  add(baselines_table(plan, scorer));
  add(minimality_table(plan, scorer));
  add(differences_table(plan, scorer));
  add(stability_table(plan, scorer));
  add(overlap_table(plan, scorer));
  add(transfer_table(plan, scorer));
  add_maps(tables, plan, scorer);
  return tables;
}

}  // namespace circuitsweep
