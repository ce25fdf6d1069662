#include "tables/summary.h"

#include <algorithm>
#include <ranges>
#include <vector>

namespace circuitsweep {
namespace {

TestSetup setup_of(const SummaryRow& row, std::span<const ScoredCell> seeds, Criterion criterion) {
  TestSetup setup{.intervention = row.intervention,
                  .metric = row.metric,
                  .chance = mean_of(seeds, &ScoredCell::chance),
                  .criterion = criterion,
                  .threshold = row.threshold,
                  .qualifiers = seeds.front().qualifiers};
  for (const ScoredCell& seed : seeds) setup.qualifiers.merge(seed.qualifiers);
  setup.witnessed =
      capable_by(std::vector(std::from_range, seeds | std::views::transform(&ScoredCell::witnesses)));
  return setup;
}

// Sets the verdict, and the columns that say what it rests on.
void set_verdict(SummaryRow& row, const Faithfulness& result) {
  const TaskFindings& task = result.findings.task;
  row.verdict = result.ruling.verdict;
  row.note = result.ruling.note;
  row.capable = task.capable;
  row.above_chance = result.findings.above_chance;
  if (task.distinct_pairs) row.distinct_pairs = static_cast<double>(*task.distinct_pairs);
}

// Sets the columns that exist only if every seed's circuit was measured.
void set_scores(SummaryRow& row, std::span<const ScoredCell> seeds, Criterion criterion) {
  const auto terms = seeds | std::views::transform([](const ScoredCell& seed) { return *seed.terms; }) |
                     std::ranges::to<std::vector>();
  const auto mean_term = [&](Resampled Terms::* term) {
    return mean_of(terms, [&](const Terms& seed) { return (seed.*term).value; });
  };
  row.nodes = mean_of(seeds, &ScoredCell::nodes);
  (row.level == Level::Neuron ? row.neurons : row.edges) = mean_of(seeds, &ScoredCell::edges);
  if (row.ranking) row.count = mean_of(seeds, &ScoredCell::count);
  row.corrupt = mean_term(&Terms::corrupt);
  row.empty = mean_term(&Terms::empty);
  row.full = mean_term(&Terms::full);
  row.raw = mean_term(&Terms::raw);
  const Faithfulness result = faithfulness(terms, setup_of(row, seeds, criterion));
  row.clean = result.clean;
  if (traits(row.metric).chance != Chance::None && has_ratio(row.metric) && row.clean.value != 0)
    row.empty_keeps = (is_knockout(row.intervention) ? row.full : row.empty) / row.clean.value;
  row.score = result.score.value_or(kNoEstimate);
  row.score_vs_corrupt = result.score_vs_corrupt.value_or(kNoEstimate);
  row.ratio = result.ratio.value_or(kNoEstimate);
  row.score_sd = result.score_sd.value_or(kNoValue);
  row.row_error = mean_of(seeds, [](const ScoredCell& seed) { return seed.row_error.value_or(kNoValue); });
  row.band = result.band;
  const auto failed =
      std::ranges::find_if(seeds, [](const ScoredCell& seed) { return !seed.status.empty(); });
  row.status = failed == seeds.end() ? std::string(status_text(result.status)) : failed->status;
  set_verdict(row, result);
}

}  // namespace

SummaryRow summarize(const SummaryLabels& labels, std::span<const ScoredCell> seeds, Criterion criterion,
                     double threshold) {
  SummaryRow row{labels};
  row.seeds = seeds.size();
  row.threshold = threshold;
  row.examples = mean_of(seeds, &ScoredCell::examples);
  row.dropped = mean_of(seeds, &ScoredCell::dropped);
  row.shared_rows = mean_of(seeds, &ScoredCell::shared_rows);
  row.incorrect = mean_of(seeds, &ScoredCell::incorrect);
  row.found_model = seeds.front().found_model;
  row.found_dataset = seeds.front().found_dataset;
  row.dtype = seeds.front().dtype;
  const auto unscored = std::ranges::find_if(seeds, [](const ScoredCell& seed) { return !seed.terms; });
  if (unscored != seeds.end()) {
    row.status = unscored->status;
    return row;
  }
  set_scores(row, seeds, criterion);
  return row;
}

}  // namespace circuitsweep
