#include "report/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <span>
#include <utility>

#include "report/display.h"

namespace circuitsweep {
namespace {

using Seeds = std::span<const ScoredCell>;  // one cell under each seed

// The labels, or their column names, less those that a table averages over.
template <class Names>
Fields label_fields(const Names& labels, std::initializer_list<std::size_t> without = {}) {
  Fields fields;
  for (std::size_t column = 0; column < labels.size(); ++column) {
    if (std::ranges::count(without, column) == 0) fields.push_back(text_field(std::string(labels[column])));
  }
  return fields;
}

Fields operator+(Fields left, const Fields& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Fields estimate_fields(const std::optional<Estimate>& estimate) {
  if (!estimate) return Fields(3);
  return {number_field(estimate->value), number_field(estimate->low), number_field(estimate->high)};
}

template <class Value>
std::string mean_field(Seeds seeds, Value value) {
  double sum = 0;
  for (const ScoredCell& seed : seeds) sum += static_cast<double>(std::invoke(value, seed));
  return number_field(sum / static_cast<double>(seeds.size()));
}

const Fields kMeasureColumns{"n",     "nodes",     "edges",   "clean",  "corrupt", "empty",
                             "full",  "raw",       "score",   "ci_low", "ci_high", "score_vs_corrupt",
                             "ratio", "threshold", "verdict", "band",   "status"};

struct Measures {
  Fields fields;  // kMeasureColumns
  std::optional<double> score_sd;
};

Measures measures(const Job& job, Seeds seeds) {
  Fields fields{mean_field(seeds, &ScoredCell::examples)};
  const auto unscored = std::ranges::find_if(seeds, [](const ScoredCell& seed) { return !seed.terms; });
  Faithfulness result;
  if (unscored == seeds.end()) {
    std::vector<Terms> terms;
    for (const ScoredCell& seed : seeds) terms.push_back(*seed.terms);
    result = faithfulness(terms, job.criterion, job.threshold);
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
          Fields{estimate_fields(result.score_vs_corrupt).front(), estimate_fields(result.ratio).front(),
                 number_field(job.threshold), std::string(result.verdict), std::string(result.band), status},
      result.score_sd};
}

Fields summary_header() {
  return label_fields(kLabelColumns, {kSeedColumn}) + Fields{"seeds", "dropped", "sd"} + kMeasureColumns;
}

Fields summary_row(const Plan& plan, const Cell& cell, Seeds seeds) {
  const Measures over_seeds = measures(plan.job(), seeds);
  return label_fields(cell_labels(plan, cell), {kSeedColumn}) +
         Fields{std::to_string(seeds.size()), mean_field(seeds, &ScoredCell::dropped),
                number_field(over_seeds.score_sd)} +
         over_seeds.fields;
}

Fields curves_header() {
  return label_fields(kLabelColumns, {kSizeColumn}) +
         Fields{"sizes", "cpr", "cpr_low", "cpr_high", "cmd", "cmd_low", "cmd_high"};
}

// A row for each seed, and one for their mean. `cells` is [size][seed].
std::string curve_lines(const Plan& plan, const CellFamily& family, int variant,
                        std::vector<std::vector<ScoredCell>> cells) {
  const std::size_t members = member_count(Graph::of(plan.architecture(family.model)), family.level);
  const std::vector<Size>& sizes = plan.job().circuits[family.circuit].sizes;
  std::vector<Curve> curves(family.seeds);
  for (int seed = 0; seed < family.seeds; ++seed) {
    if (!std::ranges::all_of(cells, [&](const auto& seeds) { return seeds[seed].terms.has_value(); }))
      continue;
    for (int size = 0; size < family.sizes; ++size) {
      curves[seed].push_back({sizes[size].fraction(members), std::move(*cells[size][seed].terms)});
    }
  }
  const auto line = [&](const Labels& labels, const std::optional<Areas>& area) {
    return csv_line(label_fields(labels, {kSizeColumn}) + Fields{std::to_string(family.sizes)} +
                    (area ? estimate_fields(area->cpr) + estimate_fields(area->cmd) : Fields(6)));
  };
  std::string lines;
  Labels labels;
  for (int seed = 0; seed < family.seeds; ++seed) {
    labels = cell_labels(plan, plan.cells[family.cell(0, seed, variant)]);
    lines += line(labels, areas(curves[seed]));
  }
  labels[kSeedColumn] = "mean";
  return family.seeds == 1 ? lines : lines + line(labels, areas(curves));
}

void add_family(const Plan& plan, const CellFamily& family, Scorer& scorer, SweepTables& tables,
                Display& display) {
  std::vector<std::string> lines(family.cell(family.sizes, 0, 0) - family.first_cell);
  std::vector<Fields> summaries(static_cast<std::size_t>(family.sizes) * family.variants);
  for (int variant = 0; variant < family.variants; ++variant) {
    std::vector<std::vector<ScoredCell>> cells(family.sizes);
    for (int seed = 0; seed < family.seeds; ++seed) {
      for (int size = 0; size < family.sizes; ++size) {
        const std::size_t index = family.cell(size, seed, variant);
        const Fields row =
            sweep_row(plan, plan.cells[index], cells[size].emplace_back(scorer.score(plan.cells[index])));
        lines[index - family.first_cell] = csv_line(row);
        if (row.back().starts_with(kFailedStatus)) ++tables.failed_cells[row.back()];
      }
    }
    for (int size = 0; size < family.sizes; ++size) {
      summaries[size * family.variants + variant] =
          summary_row(plan, plan.cells[family.cell(size, 0, variant)], cells[size]);
    }
    if (family.sizes > 1) tables.curves += curve_lines(plan, family, variant, std::move(cells));
  }
  for (const std::string& line : lines) tables.sweep += line;
  for (const Fields& row : summaries) {
    tables.summary += csv_line(row);
    display.add(row);
  }
}

}  // namespace

Fields sweep_header() { return label_fields(kLabelColumns) + kMeasureColumns; }

Fields sweep_row(const Plan& plan, const Cell& cell, const ScoredCell& scored) {
  return label_fields(cell_labels(plan, cell)) + measures(plan.job(), {&scored, 1}).fields;
}

SweepTables make_tables(const Plan& plan, Scorer& scorer) {
  SweepTables tables{csv_line(sweep_header()), csv_line(summary_header()), csv_line(curves_header())};
  Display display(summary_header());
  for (const CellFamily& family : plan.families) add_family(plan, family, scorer, tables, display);
  tables.display = display.text(name_in(kCriteria, plan.job().criterion));
  return tables;
}

}  // namespace circuitsweep
