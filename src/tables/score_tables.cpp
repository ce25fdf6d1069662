#include <array>
#include <format>
#include <map>
#include <ranges>
#include <tuple>

#include "base/log.h"
#include "circuit/variants.h"
#include "tables/series_pairs.h"
#include "tables/study_tables.h"

namespace circuitsweep {
namespace {

std::vector<const Cell*> seeds_of(const Plan& plan, const Series& series, int size, int variant) {
  const auto cell_at = [&](int seed) { return &plan.cell_at(series, size, seed, variant); };
  return {std::from_range, std::views::iota(0, series.seeds) | std::views::transform(cell_at)};
}

// Leaves the random circuits' columns empty if any random circuit has no score.
BaselineRow baseline_row(const Plan& plan, Scorer& scorer, const Series& series, int size, int variant,
                         const BySeed& scores) {
  BaselineRow row{labels_of(plan, plan.cell_at(series, size, 0, variant))};
  row.seeds = series.seeds;
  row.score = mean_value(scores);
  row.random_circuits = plan.entry_of(series).random_circuits;
  std::vector<BySeed> draws(row.random_circuits);
  for (int seed = 0; seed < series.seeds; ++seed) {
    const Cell& cell = plan.cell_at(series, size, seed, variant);
    for (auto&& [draw, trial] : std::views::zip(draws, plan.extras_of(cell).random)) {
      std::optional<Resampled> score = scorer.score_of(cell, trial);
      if (!score) return row;
      draw.push_back(std::move(*score));
    }
  }
  const RandomBaseline random = against_random(scores, draws);
  row.random_mean = random.mean;
  row.random_sd = random.sd.value_or(kNoValue);
  row.random_max = random.max;
  row.gap = random.gap;
  row.p_value = random.p_value;
  return row;
}

void add_minimality(CsvText<MinimalityRow>& table, const Plan& plan, Scorer& scorer, const Cell& cell) {
  const std::optional<Resampled> whole = scorer.score_of(cell, cell.raw);
  if (!whole) return;
  const CellLabels labels = labels_of(plan, cell);
  const Trial& trial = plan.trials[*cell.raw];
  if (trial.count() > kMaxMinimalityMembers) {
    log_line(std::format("minimality is skipped for {}: its circuit has {} members, and the limit is {}",
                         describe(labels), trial.count(), kMaxMinimalityMembers));
    return;
  }
  const bool can_decide = !scorer.obstacle(std::array{&cell});
  const Circuit circuit = scorer.results().circuit(trial);
  for (const auto& [place, member] : std::views::enumerate(members_of(circuit))) {
    MinimalityRow row{labels};
    row.member = member_name(circuit, member);
    const std::optional<Resampled> rest = scorer.score_of(cell, plan.extras_of(cell).without[place]);
    if (rest) {
      row.score = rest->value;
      row.drop = paired_difference({*whole}, {*rest});
      if (can_decide) row.needed = row.drop.low > 0;
    }
    table.add(row);
  }
}

Winner winner_of(const Estimate& difference, Measure measure, const std::optional<Ruling>& obstacle) {
  if (obstacle) return obstacle->verdict == Verdict::NoClaim ? Winner::NoClaim : Winner::Neither;
  const bool decided = difference.low > 0 || difference.high < 0;
  if (!decided) return Winner::Neither;
  return (difference.low > 0) != less_is_better(measure) ? Winner::A : Winner::B;
}

// Whether the series ranks random scores, and pruning left nothing of this size. Its cells must be measured.
bool is_empty_random(const Plan& plan, Scorer& scorer, const Series& series, int size, int variant) {
  return plan.entry_of(series).method == Method::Random &&
         scorer.is_empty(seeds_of(plan, series, size, variant));
}

void add_differences(CsvText<DifferenceRow>& table, const Plan& plan, Scorer& scorer, const Series& first,
                     const Series& second, int variant) {
  const CellLabels labels_a = labels_of(plan, plan.cell_at(first, 0, 0, variant));
  const CellLabels labels_b = labels_of(plan, plan.cells[second.first_cell]);
  std::optional<Ruling> obstacle;  // the same at every size, but known only once a size is measured
  const auto add = [&](Measure measure, const std::string& size, const BySeed& a, const BySeed& b) {
    const Estimate difference = paired_difference(a, b);
    table.add({.model = labels_a.model,
               .dataset = labels_a.dataset,
               .level = labels_a.level,
               .circuit_a = labels_a.circuit,
               .ranking_a = labels_a.ranking,
               .circuit_b = labels_b.circuit,
               .ranking_b = labels_b.ranking,
               .size = size,
               .variant = labels_a,
               .seeds = a.size(),
               .measure = measure,
               .a = mean_value(a),
               .b = mean_value(b),
               .difference = difference,
               .better = winner_of(difference, measure, obstacle)});
  };
  const std::vector<SizePair> sizes = common_sizes(plan, first, second);
  std::size_t compared = 0;
  for (const SizePair& size : sizes) {
    const BySeed a = scorer.scores(first, size.first, variant);
    const BySeed b = scorer.scores(second, size.second, variant);
    if (a.empty() || b.empty() || is_empty_random(plan, scorer, first, size.first, variant) ||
        is_empty_random(plan, scorer, second, size.second, variant))
      continue;
    if (compared++ == 0) obstacle = scorer.obstacle(seeds_of(plan, first, size.first, variant));
    add(Measure::Score, size.text, a, b);
  }
  // Areas can be compared only if every point of both curves could be.
  if (compared != curve_points(plan, first).size() || compared != curve_points(plan, second).size()) return;
  const Areas a = scorer.areas(first, variant);
  const Areas b = scorer.areas(second, variant);
  if (!a.complete() || !b.complete()) return;
  const bool over_mib_sizes = are_mib_sizes(plan.entry_of(first).sizes);
  add(measure_of(Area::Score, over_mib_sizes), "", a.area, b.area);
  add(measure_of(Area::Distance, over_mib_sizes), "", a.distance, b.distance);
}

// The sites from which the circuit of a series is carried over.
std::vector<Site> transfer_origins(const Job& job, const Series& series) {
  if (series.found_on)
    return series.found_on == series.site ? std::vector<Site>() : std::vector{*series.found_on};
  if (!job.datasets[series.site.dataset].control) return {};
  return task_sites(job, job.circuits[series.circuit], series.site.model);
}

// `at_origin` is the series of the same circuit at `origin`, or null if the job does not score it there.
TransferRow transfer_row(const Plan& plan, Scorer& scorer, const Cell& cell, Site origin,
                         const Series* at_origin) {
  const Job& job = plan.job();
  const Series& series = plan.series[cell.series];
  const DatasetEntry& dataset = job.datasets[series.site.dataset];
  const DatasetEntry& found_on = job.datasets[origin.dataset];
  const int found_metric = found_on.nearest_metric(dataset.metrics[cell.metric]);
  const auto scores_of = [&](const Series& of, const DatasetEntry& on, int metric) {
    return scorer.scores(of, cell.size, cell.intervention * static_cast<int>(on.metrics.size()) + metric);
  };
  const BySeed here = scores_of(series, dataset, cell.metric);
  const BySeed there = at_origin ? scores_of(*at_origin, found_on, found_metric) : BySeed();
  TransferRow row{labels_of(plan, cell)};
  row.circuit = job.circuits[series.circuit].name;
  row.seeds = series.seeds;
  row.found_model = job.models[origin.model].name;
  row.found_dataset = found_on.name;
  row.found_metric = found_on.metrics[found_metric];
  row.role = dataset.control ? TransferRow::Role::Control : TransferRow::Role::Task;
  row.home_score = mean_estimate(there).value_or(kNoEstimate);
  row.score = mean_estimate(here).value_or(kNoEstimate);
  if (here.empty() || there.empty()) return row;
  const Transfer change = transfer(there, here);
  row.drop = change.drop;
  row.specificity = change.specificity;
  return row;
}

}  // namespace

CsvText<BaselineRow> baselines_table(const Plan& plan, Scorer& scorer) {
  CsvText<BaselineRow> table;
  for (const Series& series : plan.series) {
    if (plan.entry_of(series).random_circuits == 0) continue;
    for (int size = 0; size < series.sizes; ++size) {
      for (int variant = 0; variant < series.variants; ++variant) {
        const BySeed scores = scorer.scores(series, size, variant);
        if (scores.empty() || scorer.is_empty(seeds_of(plan, series, size, variant))) continue;
        table.add(baseline_row(plan, scorer, series, size, variant, scores));
      }
    }
  }
  return table;
}

CsvText<MinimalityRow> minimality_table(const Plan& plan, Scorer& scorer) {
  CsvText<MinimalityRow> table;
  for (const Cell& cell : plan.circuit_cells()) {
    if (plan.entry_of(plan.series[cell.series]).minimality) add_minimality(table, plan, scorer, cell);
  }
  return table;
}

CsvText<DifferenceRow> differences_table(const Plan& plan, Scorer& scorer) {
  CsvText<DifferenceRow> table;
  for (const auto& [first, second] : series_pairs(plan, {"circuit", "ranking"})) {
    for (int variant = 0; variant < first->variants; ++variant)
      add_differences(table, plan, scorer, *first, *second, variant);
  }
  return table;
}

CsvText<TransferRow> transfer_table(const Plan& plan, Scorer& scorer) {
  const auto key = [](const Series& series, Site site) {
    return std::tuple(site, series.circuit, series.level, series.ranking);
  };
  std::map<std::tuple<Site, int, Level, std::optional<Ranking>>, const Series*> by_site;
  for (const Series& series : plan.series) by_site[key(series, series.site)] = &series;
  CsvText<TransferRow> table;
  for (const Series& series : plan.series) {
    for (const Site origin : transfer_origins(plan.job(), series)) {
      for (int size = 0; size < series.sizes; ++size) {
        for (int variant = 0; variant < series.variants; ++variant) {
          const Cell& cell = plan.cell_at(series, size, 0, variant);
          table.add(transfer_row(plan, scorer, cell, origin, by_site[key(series, origin)]));
        }
      }
    }
  }
  return table;
}

}  // namespace circuitsweep
