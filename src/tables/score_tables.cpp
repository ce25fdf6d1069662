#include <map>
#include <tuple>

#include "tables/family_pairs.h"
#include "tables/study_tables.h"
#include "tables/table_fields.h"

namespace circuitsweep {
namespace {

Fields difference_fields(const char* measure, const BySeed& a, const BySeed& b, bool more_is_better) {
  const Estimate difference = paired_difference(a, b);
  const bool decided = difference.low > 0 || difference.high < 0;
  const char* better = (difference.low > 0) == more_is_better ? "a" : "b";
  return Fields{measure, number_field(mean_value(a)), number_field(mean_value(b))} +
         estimate_fields(difference) + Fields{decided ? better : "inconclusive"};
}

// The columns that say what is compared, from labels or from their names.
template <class Names>
Fields compared_fields(const Names& a, const Names& b, const std::string& size) {
  return chosen_labels(a, {kModelColumn, kDatasetColumn, kLevelColumn, kCircuitColumn, kRankingColumn}) +
         chosen_labels(b, {kCircuitColumn, kRankingColumn}) + Fields{size} +
         chosen_labels(a, {kInterventionColumn, kMetricColumn});
}

std::string difference_lines(const Plan& plan, Scorer& scorer, const CellFamily& first,
                             const CellFamily& second, int variant) {
  const auto line = [&](const std::string& size, const Fields& difference) {
    return csv_line(compared_fields(cell_labels(plan, plan.cells[first.cell(0, 0, variant)]),
                                    cell_labels(plan, plan.cells[second.first_cell]), size) +
                    Fields{std::to_string(first.seeds)} + difference);
  };
  std::string lines;
  const std::vector<SizePair> sizes = common_sizes(plan, first, second);
  for (const SizePair& size : sizes) {
    const BySeed a = scorer.scores(first, size.first, variant);
    const BySeed b = scorer.scores(second, size.second, variant);
    if (!a.empty() && !b.empty()) lines += line(size.text, difference_fields("score", a, b, true));
  }
  if (sizes.size() != curve_points(plan, first).size() || sizes.size() != curve_points(plan, second).size())
    return lines;
  const Areas a = scorer.areas(first, variant);
  const Areas b = scorer.areas(second, variant);
  if (!a.complete() || !b.complete()) return lines;
  return lines + line("", difference_fields("cpr", a.cpr, b.cpr, true)) +
         line("", difference_fields("cmd", a.cmd, b.cmd, false));
}

// The sites that a family's circuit is carried over from.
std::vector<Site> transfer_homes(const Job& job, const CellFamily& family) {
  if (family.home) return family.home == family.site() ? std::vector<Site>() : std::vector{*family.home};
  if (!job.datasets[family.dataset].control) return {};
  return task_sites(job, job.circuits[family.circuit], family.model);
}

std::string transfer_line(const Plan& plan, Scorer& scorer, const Cell& cell, Site home,
                          const CellFamily* at_home) {
  const Job& job = plan.job();
  const CellFamily& family = plan.families[cell.family];
  const DatasetEntry& dataset = job.datasets[family.dataset];
  const DatasetEntry& found_on = job.datasets[home.dataset];
  const int metric = found_on.nearest_metric(dataset.metrics[cell.metric]);
  const auto scores_of = [&](const CellFamily& of, const DatasetEntry& on, int index) {
    return scorer.scores(of, cell.size, cell.intervention * static_cast<int>(on.metrics.size()) + index);
  };
  const BySeed here = scores_of(family, dataset, cell.metric);
  const BySeed there = at_home ? scores_of(*at_home, found_on, metric) : BySeed();
  const std::optional<Transfer> change =
      here.empty() || there.empty() ? std::nullopt : std::optional(transfer(there, here));
  const Labels labels = cell_labels(plan, cell);
  return csv_line(
      Fields{text_field(job.circuits[family.circuit].name)} +
      chosen_labels(labels, {kLevelColumn, kRankingColumn, kSizeColumn, kInterventionColumn}) +
      Fields{std::to_string(family.seeds), text_field(job.models[home.model].name), text_field(found_on.name),
             std::string(name_in(kMetrics, found_on.metrics[metric]))} +
      chosen_labels(labels, {kModelColumn, kDatasetColumn, kMetricColumn}) +
      Fields{dataset.control ? "control" : ""} + estimate_fields(mean_estimate(there)) +
      estimate_fields(mean_estimate(here)) +
      (change ? estimate_fields(change->drop) + estimate_fields(change->specificity) : Fields(6)));
}

}  // namespace

std::string differences_table(const Plan& plan, Scorer& scorer) {
  std::string text =
      "model,dataset,level,circuit_a,ranking_a,circuit_b,ranking_b,size,intervention,metric,seeds,"
      "measure,a,b,difference,ci_low,ci_high,better\n";
  for (const auto& [first, second] : family_pairs(plan, {kCircuitColumn, kRankingColumn})) {
    for (int variant = 0; variant < plan.families[first].variants; ++variant)
      text += difference_lines(plan, scorer, plan.families[first], plan.families[second], variant);
  }
  return text;
}

std::string transfer_table(const Plan& plan, Scorer& scorer) {
  const auto place = [](const CellFamily& family, Site site) {
    return std::tuple(site, family.circuit, family.level, family.ranking);
  };
  std::map<std::tuple<Site, int, Level, std::optional<Ranking>>, const CellFamily*> families;
  for (const CellFamily& family : plan.families) families[place(family, family.site())] = &family;
  std::string text =
      "circuit,level,ranking,size,intervention,seeds,found_model,found_dataset,found_metric,"
      "model,dataset,metric,role,home_score,home_low,home_high,score,ci_low,ci_high,"
      "drop,drop_low,drop_high,specificity,specificity_low,specificity_high\n";
  for (const CellFamily& family : plan.families) {
    for (const Site home : transfer_homes(plan.job(), family)) {
      for (int size = 0; size < family.sizes; ++size) {
        for (int variant = 0; variant < family.variants; ++variant) {
          text += transfer_line(plan, scorer, plan.cells[family.cell(size, 0, variant)], home,
                                families[place(family, home)]);
        }
      }
    }
  }
  return text;
}

}  // namespace circuitsweep
