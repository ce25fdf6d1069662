#include "tables/tables.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "tables/display.h"
#include "tables/study_tables.h"
#include "tables/table_fields.h"

namespace circuitsweep {
namespace {

using Seeds = std::span<const ScoredCell>;  // one cell under each seed

template <class Value>
std::string mean_field(Seeds seeds, Value value) {
  double sum = 0;
  for (const ScoredCell& seed : seeds) sum += static_cast<double>(std::invoke(value, seed));
  return number_field(sum / static_cast<double>(seeds.size()));
}

const Fields kMeasureColumns{"n",
                             "nodes",
                             "edges",
                             "clean",
                             "corrupt",
                             "empty",
                             "full",
                             "raw",
                             "score",
                             "ci_low",
                             "ci_high",
                             "score_vs_corrupt",
                             "ratio",
                             "threshold",
                             "verdict",
                             "band",
                             "status",
                             "score_vs_corrupt_low",
                             "score_vs_corrupt_high",
                             "ratio_low",
                             "ratio_high"};
const Fields kFactColumns{"clean_low", "clean_high", "capable",     "empty_keeps",  "shared_rows",
                          "incorrect", "count",      "found_model", "found_dataset"};

// clean_low to empty_keeps: what the model does without any circuit.
Fields task_fields(const Plan& plan, const Cell& cell, Seeds seeds) {
  BySeed clean;
  const bool knockout = is_knockout(plan.job().interventions[cell.intervention]);
  double floor = 0;
  double chance = 0;
  for (const ScoredCell& seed : seeds) {
    if (!seed.terms) return Fields(4);
    clean.push_back(seed.terms->clean);
    floor += (knockout ? seed.terms->full : seed.terms->empty).value;
    chance += seed.chance / static_cast<double>(seeds.size());
  }
  const Estimate whole = estimate(mean_over_seeds(clean));
  if (plan.job().datasets[plan.families[cell.family].dataset].metrics[cell.metric] == Metric::Kl)
    return interval_fields(whole) + Fields(2);
  return interval_fields(whole) +
         Fields{
             whole.low > chance ? "yes" : "no",
             whole.value == 0 ? "" : number_field(floor / static_cast<double>(seeds.size()) / whole.value)};
}

Fields fact_fields(const Plan& plan, const Cell& cell, Seeds seeds) {
  const CellFamily& family = plan.families[cell.family];
  const bool counted = family.ranking && std::ranges::all_of(seeds, [](const ScoredCell& seed) {
                         return seed.terms.has_value();
                       });
  const Fields fields =
      task_fields(plan, cell, seeds) + Fields{mean_field(seeds, &ScoredCell::shared_rows),
                                              mean_field(seeds, &ScoredCell::incorrect),
                                              counted ? mean_field(seeds, &ScoredCell::count) : ""};
  if (cell.discovery == kNone) return fields + Fields(2);
  const Sample& found = plan.samples[cell.discovery];
  return fields + Fields{text_field(plan.job().models[found.model].name),
                         text_field(plan.job().datasets[found.dataset].name)};
}

struct Measures {
  Fields fields;  // kMeasureColumns, then kFactColumns
  std::optional<double> score_sd;
};

Measures measures(const Plan& plan, const Cell& cell, Seeds seeds) {
  const Job& job = plan.job();
  Fields fields{mean_field(seeds, &ScoredCell::examples)};
  const auto unscored = std::ranges::find_if(seeds, [](const ScoredCell& seed) { return !seed.terms; });
  Faithfulness result;
  if (unscored == seeds.end()) {
    std::vector<Terms> terms;
    for (const ScoredCell& seed : seeds) terms.push_back(*seed.terms);
    result = faithfulness(terms, criterion_under(job, job.interventions[cell.intervention]), job.threshold);
    fields = fields + Fields{mean_field(seeds, &ScoredCell::nodes), mean_field(seeds, &ScoredCell::edges)};
    for (const auto term : {&Terms::clean, &Terms::corrupt, &Terms::empty, &Terms::full, &Terms::raw}) {
      fields.push_back(mean_field(seeds, [&](const ScoredCell& seed) { return (*seed.terms.*term).value; }));
    }
  }
  fields.resize(std::ranges::find(kMeasureColumns, "score") - kMeasureColumns.begin());
  const std::string status =
      unscored == seeds.end() ? std::string(status_text(result.status)) : unscored->status;
  return {
      fields + estimate_fields(result.score) +
          Fields{value_field(result.score_vs_corrupt), value_field(result.ratio), number_field(job.threshold),
                 std::string(result.verdict), std::string(result.band), status} +
          interval_fields(result.score_vs_corrupt) + interval_fields(result.ratio) +
          fact_fields(plan, cell, seeds),
      result.score_sd};
}

Fields summary_header() {
  return label_fields(kLabelColumns, {kSeedColumn}) + Fields{"seeds", "dropped", "sd"} + kMeasureColumns +
         kFactColumns;
}

Fields summary_row(const Plan& plan, const Cell& cell, Seeds seeds, const Measures& over_seeds) {
  return label_fields(cell_labels(plan, cell), {kSeedColumn}) +
         Fields{std::to_string(seeds.size()), mean_field(seeds, &ScoredCell::dropped),
                number_field(over_seeds.score_sd)} +
         over_seeds.fields;
}

Fields curves_header() {
  return label_fields(kLabelColumns, {kSizeColumn}) +
         Fields{"sizes", "cpr", "cpr_low", "cpr_high", "cmd", "cmd_low", "cmd_high"};
}

// A row for each seed, and one for their mean.
std::string curve_lines(const Plan& plan, const CellFamily& family, int variant, Scorer& scorer) {
  const std::size_t points = curve_points(plan, family).size();
  if (points < 2) return {};
  const Areas areas = scorer.areas(family, variant);
  Labels labels;
  const auto line = [&](std::size_t first, std::size_t count) {
    return csv_line(label_fields(labels, {kSizeColumn}) + Fields{std::to_string(points)} +
                    estimate_fields(mean_estimate(std::span(areas.cpr).subspan(first, count))) +
                    estimate_fields(mean_estimate(std::span(areas.cmd).subspan(first, count))));
  };
  std::string lines;
  std::size_t next = 0;
  for (int seed = 0; seed < family.seeds; ++seed) {
    labels = cell_labels(plan, plan.cells[family.cell(0, seed, variant)]);
    lines += areas.scored[seed] ? line(next++, 1) : line(0, 0);
  }
  labels[kSeedColumn] = "mean";
  return family.seeds == 1 ? lines : lines + line(0, areas.complete() ? next : 0);
}

// sweep.csv, summary.csv and curves.csv, a family at a time.
struct CellTables {
  std::string sweep = csv_line(sweep_header());
  std::string summary = csv_line(summary_header());
  std::string curves = csv_line(curves_header());
  std::size_t summary_rows = 0;
  Display display{summary_header()};
  std::map<std::string, std::size_t> failed_cells;
};

// Goes through one variant at a time, whose cells share their baselines, and then puts the lines in order.
void add_family(const Plan& plan, const CellFamily& family, Scorer& scorer, CellTables& tables) {
  const std::size_t status = std::ranges::find(kMeasureColumns, "status") - kMeasureColumns.begin();
  std::vector<std::string> lines(family.cell(family.sizes, 0, 0) - family.first_cell);
  std::vector<std::string> summaries(lines.size() / family.seeds);
  for (int variant = 0; variant < family.variants; ++variant) {
    for (int size = 0; size < family.sizes; ++size) {
      std::vector<ScoredCell> seeds;
      Measures measured;
      for (int seed = 0; seed < family.seeds; ++seed) {
        const std::size_t index = family.cell(size, seed, variant);
        const Cell& cell = plan.cells[index];
        measured = measures(plan, cell, {&seeds.emplace_back(scorer.score(cell)), 1});
        lines[index - family.first_cell] = csv_line(label_fields(cell_labels(plan, cell)) + measured.fields);
        if (measured.fields[status].starts_with(kFailedStatus))
          ++tables.failed_cells[measured.fields[status]];
      }
      const Cell& first = plan.cells[family.cell(size, 0, variant)];
      if (family.seeds > 1) measured = measures(plan, first, seeds);
      const Fields summary = summary_row(plan, first, seeds, measured);
      const std::size_t place = static_cast<std::size_t>(size) * family.variants + variant;
      summaries[place] = csv_line(summary);
      tables.display.add(tables.summary_rows + place, summary);
    }
    tables.curves += curve_lines(plan, family, variant, scorer);
  }
  for (const std::string& line : lines) tables.sweep += line;
  for (const std::string& line : summaries) tables.summary += line;
  tables.summary_rows += summaries.size();
}

}  // namespace

Fields sweep_header() { return label_fields(kLabelColumns) + kMeasureColumns + kFactColumns; }

Fields sweep_row(const Plan& plan, const Cell& cell, const ScoredCell& scored) {
  return label_fields(cell_labels(plan, cell)) + measures(plan, cell, {&scored, 1}).fields;
}

SweepTables make_tables(const Plan& plan, Scorer& scorer) {
  CellTables cells;
  for (const CellFamily& family : plan.families) add_family(plan, family, scorer, cells);
  SweepTables tables{.display = cells.display.text(name_in(kCriteria, plan.job().criterion)),
                     .failed_cells = std::move(cells.failed_cells)};
  tables.files["sweep.csv"] = std::move(cells.sweep);
  tables.files["summary.csv"] = std::move(cells.summary);
  tables.files["curves.csv"] = std::move(cells.curves);
  tables.files["baselines.csv"] = baselines_table(plan, scorer);
  tables.files["minimality.csv"] = minimality_table(plan, scorer);
  tables.files["differences.csv"] = differences_table(plan, scorer);
  tables.files["stability.csv"] = stability_table(plan, scorer);
  tables.files["overlap.csv"] = overlap_table(plan, scorer);
  tables.files["transfer.csv"] = transfer_table(plan, scorer);
  return tables;
}

}  // namespace circuitsweep
