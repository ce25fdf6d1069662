#include "tables/summary.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "job/job.h"
#include "stats/comparison.h"

namespace circuitsweep {
namespace {

// Sets the columns that say what the model does without any circuit.
void set_capability(SummaryRow& row, std::span<const ScoredCell> seeds) {
  BySeed clean;
  double chance = 0;
  for (const ScoredCell& seed : seeds) {
    clean.push_back(seed.terms->clean);
    chance += seed.chance / static_cast<double>(seeds.size());
  }
  row.clean = estimate(mean_over_seeds(clean));
  if (traits(row.metric).chance == Chance::None) return;
  row.capable = row.clean.low > chance;
  const double without_circuit = is_knockout(row.intervention) ? row.full : row.empty;
  if (row.clean.value != 0) row.empty_keeps = without_circuit / row.clean.value;
}

// Sets the columns that exist only if every seed's circuit was measured.
void set_scores(SummaryRow& row, std::span<const ScoredCell> seeds, Criterion criterion) {
  const auto terms = seeds | std::views::transform([](const ScoredCell& seed) { return *seed.terms; }) |
                     std::ranges::to<std::vector>();
  const auto mean_term = [&](Resampled Terms::* term) {
    return mean_of(terms, [&](const Terms& seed) { return (seed.*term).value; });
  };
  row.nodes = mean_of(seeds, &ScoredCell::nodes);
  row.edges = mean_of(seeds, &ScoredCell::edges);
  if (row.ranking) row.count = mean_of(seeds, &ScoredCell::count);
  row.corrupt = mean_term(&Terms::corrupt);
  row.empty = mean_term(&Terms::empty);
  row.full = mean_term(&Terms::full);
  row.raw = mean_term(&Terms::raw);
  const Faithfulness result = faithfulness(terms, criterion, row.threshold);
  row.score = result.score.value_or(kNoEstimate);
  row.score_vs_corrupt = result.score_vs_corrupt.value_or(kNoEstimate);
  row.ratio = result.ratio.value_or(kNoEstimate);
  row.score_sd = result.score_sd.value_or(kNoValue);
  row.verdict = result.verdict;
  row.band = result.band;
  row.status = status_text(result.status);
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
  const auto unscored = std::ranges::find_if(seeds, [](const ScoredCell& seed) { return !seed.terms; });
  if (unscored != seeds.end()) {
    row.status = unscored->status;
    return row;
  }
  set_scores(row, seeds, criterion);
  set_capability(row, seeds);
  return row;
}

}  // namespace circuitsweep
