#include "report/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "report/display.h"
#include "report/study_tables.h"
#include "report/table_fields.h"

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
  BySeed floor;
  const bool knockout = is_knockout(plan.job().interventions[cell.intervention]);
  double chance = 0;
  for (const ScoredCell& seed : seeds) {
    if (!seed.terms) return Fields(4);
    clean.push_back(seed.terms->clean);
    floor.push_back(knockout ? seed.terms->full : seed.terms->empty);
    chance += seed.chance / static_cast<double>(seeds.size());
  }
  const Estimate whole = estimate(mean_over_seeds(clean));
  if (plan.job().datasets[plan.families[cell.family].dataset].metrics[cell.metric] == Metric::Kl)
    return interval_fields(whole) + Fields(2);
  return interval_fields(whole) +
         Fields{whole.low > chance ? "yes" : "no",
                whole.value == 0 ? "" : number_field(mean_value(floor) / whole.value)};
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
  Fields fields;  // kMeasureColumns
  std::optional<double> score_sd;
};

Measures measures(const Job& job, const Cell& cell, Seeds seeds) {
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
          interval_fields(result.score_vs_corrupt) + interval_fields(result.ratio),
      result.score_sd};
}

Fields summary_header() {
  return label_fields(kLabelColumns, {kSeedColumn}) + Fields{"seeds", "dropped", "sd"} + kMeasureColumns +
         kFactColumns;
}

Fields summary_row(const Plan& plan, const Cell& cell, Seeds seeds) {
  const Measures over_seeds = measures(plan.job(), cell, seeds);
  return label_fields(cell_labels(plan, cell), {kSeedColumn}) +
         Fields{std::to_string(seeds.size()), mean_field(seeds, &ScoredCell::dropped),
                number_field(over_seeds.score_sd)} +
         over_seeds.fields + fact_fields(plan, cell, seeds);
}

Fields curves_header() {
  return label_fields(kLabelColumns, {kSizeColumn}) +
         Fields{"sizes", "cpr", "cpr_low", "cpr_high", "cmd", "cmd_low", "cmd_high"};
}

// One seed's scores; none where any size lacks one.
std::vector<ScoredSize> scored_curve(const Plan& plan, const CellFamily& family, int seed, int variant,
                                     Scorer& scorer) {
  std::vector<ScoredSize> curve;
  for (const auto& [size, fraction] : curve_points(plan, family)) {
    const Cell& cell = plan.cells[family.cell(size, seed, variant)];
    std::optional<Resampled> score = scorer.score_of(cell, cell.raw);
    if (!score) return {};
    curve.push_back({fraction, std::move(*score)});
  }
  return curve;
}

// A row for each seed, and one for their mean.
std::string curve_lines(const Plan& plan, const CellFamily& family, int variant, Scorer& scorer) {
  const std::size_t points = curve_points(plan, family).size();
  if (points < 2) return {};
  BySeed cprs;
  BySeed cmds;
  Labels labels;
  const auto line = [&](std::size_t last_seeds) {
    return csv_line(label_fields(labels, {kSizeColumn}) + Fields{std::to_string(points)} +
                    estimate_fields(mean_estimate(std::span(cprs).last(last_seeds))) +
                    estimate_fields(mean_estimate(std::span(cmds).last(last_seeds))));
  };
  std::string lines;
  for (int seed = 0; seed < family.seeds; ++seed) {
    const std::vector<ScoredSize> curve = scored_curve(plan, family, seed, variant, scorer);
    if (!curve.empty()) {
      cprs.push_back(area_under(curve, Area::Cpr));
      cmds.push_back(area_under(curve, Area::Cmd));
    }
    labels = cell_labels(plan, plan.cells[family.cell(0, seed, variant)]);
    lines += line(curve.empty() ? 0 : 1);
  }
  labels[kSeedColumn] = "mean";
  return family.seeds == 1 ? lines : lines + line(std::ssize(cprs) == family.seeds ? cprs.size() : 0);
}

void add_family(const Plan& plan, const CellFamily& family, Scorer& scorer, SweepTables& tables,
                Display& display) {
  const std::size_t status =
      kLabelColumns.size() + (std::ranges::find(kMeasureColumns, "status") - kMeasureColumns.begin());
  std::vector<std::string> lines(family.cell(family.sizes, 0, 0) - family.first_cell);
  std::vector<Fields> summaries(static_cast<std::size_t>(family.sizes) * family.variants);
  for (int variant = 0; variant < family.variants; ++variant) {
    for (int size = 0; size < family.sizes; ++size) {
      std::vector<ScoredCell> seeds;
      for (int seed = 0; seed < family.seeds; ++seed) {
        const std::size_t index = family.cell(size, seed, variant);
        const Fields row =
            sweep_row(plan, plan.cells[index], seeds.emplace_back(scorer.score(plan.cells[index])));
        lines[index - family.first_cell] = csv_line(row);
        if (row[status].starts_with(kFailedStatus)) ++tables.failed_cells[row[status]];
      }
      summaries[size * family.variants + variant] =
          summary_row(plan, plan.cells[family.cell(size, 0, variant)], seeds);
    }
    tables.curves += curve_lines(plan, family, variant, scorer);
  }
  for (const std::string& line : lines) tables.sweep += line;
  for (const Fields& row : summaries) {
    tables.summary += csv_line(row);
    display.add(row);
  }
}

}  // namespace

Fields sweep_header() { return label_fields(kLabelColumns) + kMeasureColumns + kFactColumns; }

Fields sweep_row(const Plan& plan, const Cell& cell, const ScoredCell& scored) {
  return label_fields(cell_labels(plan, cell)) + measures(plan.job(), cell, {&scored, 1}).fields +
         fact_fields(plan, cell, {&scored, 1});
}

SweepTables make_tables(const Plan& plan, Scorer& scorer) {
  SweepTables tables{csv_line(sweep_header()), csv_line(summary_header()), csv_line(curves_header())};
  Display display(summary_header());
  for (const CellFamily& family : plan.families) add_family(plan, family, scorer, tables, display);
  tables.studies = {{"baselines.csv", baselines_table(plan, scorer)},
                    {"minimality.csv", minimality_table(plan, scorer)},
                    {"differences.csv", differences_table(plan, scorer)},
                    {"stability.csv", stability_table(plan, scorer)},
                    {"overlap.csv", overlap_table(plan, scorer)},
                    {"transfer.csv", transfer_table(plan, scorer)}};
  tables.display = display.text(name_in(kCriteria, plan.job().criterion));
  return tables;
}

}  // namespace circuitsweep
