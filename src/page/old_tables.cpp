#include "page/old_tables.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>

#include "page/results_file.h"
#include "schedule/estimate.h"
#include "store/lru.h"
#include "tables/summary.h"

namespace circuitsweep::page {
namespace {

// With fewer distinct pairs than this fraction of the rows, the stored intervals are markedly too narrow.
constexpr double kMostlyDistinct = 0.9;

// A model that gets this fraction of the drawn rows wrong may only be guessing.
constexpr double kManyWrong = 0.25;

std::string site_key(const auto& row) { return key_from(row.model, row.dataset); }

bool is_old(const Row& row) { return !std::isnan(row.raw) && std::isnan(row.distinct_pairs); }

// results.h5 has no tokens, so examples are taken for copies of one pair if both of their unpatched runs
// agree. Copies in different blocks agree only to rounding.
class PairsByValue {
 public:
  PairId id_of(double clean, double corrupt) {
    constexpr double kRounding = 5e-5;
    if (!std::isfinite(clean + corrupt)) return next_++;
    const auto end = known_.upper_bound(corrupt + kRounding);
    for (auto near = known_.lower_bound(corrupt - kRounding); near != end; ++near) {
      if (std::abs(near->second.clean - clean) <= kRounding) return near->second.id;
    }
    known_.emplace(corrupt, Known{clean, next_});
    return next_++;
  }

 private:
  struct Known {
    double clean = 0;
    PairId id = 0;
  };
  std::multimap<double, Known> known_;  // by the corrupted run's metric
  PairId next_ = 0;
};

// Scores the cells of sweep.csv again, from the values that results.h5 has for their examples.
class StoredScorer {
 public:
  StoredScorer(const Run& run, const Hdf5File& file) : run_(run), file_(file) {}

  ScoredCell score(const SweepRow& cell) {
    const std::size_t place = &cell - run_.rows<SweepRow>().data();
    const StoredAnchors& anchors = anchors_at(file_.read_row<std::int64_t>("cells/baseline", place).at(0));
    const std::vector<double> raw = values("cells/raw", place, anchors.full.size());
    ScoredCell scored{.terms = anchors.terms, .row_error = row_error(raw, anchors.empty, anchors.full)};
    scored.terms->raw = anchors.bootstrap.mean(raw);
    return scored;
  }

 private:
  struct StoredAnchors {
    Bootstrap bootstrap;
    Terms terms;  // but for `raw`
    std::vector<double> empty;
    std::vector<double> full;
  };

  std::vector<double> values(const std::string& name, std::size_t row, std::size_t examples) const {
    std::vector<double> padded = file_.read_row<double>(name, row);
    padded.resize(examples, kNoValue);
    return padded;
  }

  const StoredAnchors& anchors_at(std::size_t row) {
    if (const StoredAnchors* held = anchors_.find(row)) return *held;
    std::vector<std::int64_t> rows = file_.read_row<std::int64_t>("baselines/row", row);
    std::erase(rows, -1);
    const auto term = [&](const std::string& name) { return values("baselines/" + name, row, rows.size()); };
    const std::vector<double> clean = term("clean");
    const std::vector<double> corrupt = term("corrupt");
    std::vector<PairId> pairs(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) pairs[i] = pairs_.id_of(clean[i], corrupt[i]);
    StoredAnchors made{.bootstrap = {rows, pairs}, .empty = term("empty"), .full = term("full")};
    made.terms = {made.bootstrap.mean(clean), made.bootstrap.mean(corrupt), made.bootstrap.mean(made.empty),
                  made.bootstrap.mean(made.full)};
    return anchors_.insert(row, std::move(made), (rows.size() + 4 * sizeof(double)) * kResamples);
  }

  const Run& run_;
  const Hdf5File& file_;
  PairsByValue pairs_;  // of all seeds, which may have pairs in common
  Lru<StoredAnchors, std::size_t> anchors_{kHeldResampleBytes};
};

// Replaces the columns that depend on the resampling or on the rule for verdicts.
void rescore(Row& row, std::span<const ScoredCell> seeds) {
  const SummaryRow now = summarize(row, seeds, row.run->criterion, row.run->threshold);
  row.clean = now.clean;
  row.score = now.score;
  row.score_vs_corrupt = now.score_vs_corrupt;
  row.ratio = now.ratio;
  row.capable = now.capable;
  row.verdict = now.verdict;
  row.note = now.note;
  row.row_error = now.row_error;
  row.distinct_pairs = now.distinct_pairs;
  row.above_chance = now.above_chance;
}

// Whether the row's verdict rests on the accuracy of a model that guesses, which results.h5 does not hold.
bool needs_chance_accuracy(const Row& row) {
  return traits(row.metric).chance == Chance::FractionOfAnswers || row.wrong_fraction() >= kManyWrong;
}

void rescore_rows(Run& run, const Hdf5File& file) {
  const auto address = [](const SweepRow& cell) { return &cell; };
  const RowIndex<SweepRow> cells({std::from_range, run.rows<SweepRow>() | std::views::transform(address)},
                                 summary_key);
  StoredScorer scorer(run, file);
  for (Row& row : run.rows<Row>()) {
    if (!is_old(row) || needs_chance_accuracy(row)) continue;
    std::vector<ScoredCell> seeds;
    for (const SweepRow* cell : cells.all(summary_key(row))) {
      seeds.push_back(scorer.score(*cell));
      // The report has its own flags for the qualifiers.
      seeds.back().qualifiers.has_random_circuits = true;
    }
    if (!seeds.empty()) rescore(row, seeds);
  }
}

// Gives the rows of a metric without a chance level the `capable` of their dataset's other metrics.
void borrow_capable(std::vector<Row>& rows) {
  const auto has_chance = [](const Row& row) { return traits(row.metric).chance != Chance::None; };
  std::map<std::string, std::vector<std::optional<bool>>> answers;
  for (const Row& row : rows) {
    if (has_chance(row) && !std::isnan(row.raw)) answers[site_key(row)].push_back(row.capable);
  }
  for (Row& row : rows) {
    if (!has_chance(row) && !std::isnan(row.raw)) row.capable = any_capable(answers[site_key(row)]);
  }
}

// Leaves out the comparisons on datasets with many copies. Distinct pairs can happen to agree in one metric,
// so the metric that tells the most of them apart decides.
void drop_comparisons_of_copies(Run& run) {
  std::map<std::string, double> distinct;  // as a fraction of the rows, by site_key
  for (const Row& row : run.rows<Row>()) {
    if (std::isnan(row.distinct_pairs)) continue;
    double& most = distinct[site_key(row)];
    most = std::max(most, row.distinct_pairs / row.examples);
  }
  std::erase_if(distinct, [](const auto& site) { return site.second >= kMostlyDistinct; });
  const auto has_copies = [&](const auto& row) { return distinct.contains(site_key(row)); };
  const auto has_copies_anywhere = [&](const TransferRow& row) {
    return has_copies(row) || has_copies(labels_at_home(row));
  };
  const std::size_t dropped = std::erase_if(run.rows<CurveRow>(), has_copies) +
                              std::erase_if(run.rows<BaselineRow>(), has_copies) +
                              std::erase_if(run.rows<MinimalityRow>(), has_copies) +
                              std::erase_if(run.rows<DifferenceRow>(), has_copies) +
                              std::erase_if(run.rows<TransferRow>(), has_copies_anywhere);
  if (dropped == 0) return;
  run.cautions.emplace_back(
      "On datasets with many copies of a pair, its comparisons between circuits are left out, because their "
      "intervals counted every copy.");
}

}  // namespace

void revise_old_tables(Run& run) {
  std::vector<Row>& rows = run.rows<Row>();
  if (std::ranges::none_of(rows, is_old)) return;
  run.cautions.emplace_back(
      "An earlier release wrote this folder's tables. The verdicts here were decided anew, and may differ "
      "from theirs. Run the job again to bring them up to date.");
  const auto uses_means = [](const Row& row) {
    return row.intervention.fill == Fill::Mean || row.intervention.fill == Fill::MeanPositional;
  };
  if (std::ranges::any_of(rows, uses_means))
    run.cautions.emplace_back(
        "Its means include the evaluated rows, so in a small group they leak the answer.");

  with_results(run, [&](const Hdf5File& file) { rescore_rows(run, file); });
  borrow_capable(rows);
  for (Row& row : rows) {
    if (!is_old(row) && row.capable != false) continue;  // rescore has decided it
    Ruling ruling = decide_verdict({.task = row.task(), .tested = row.under(row.criterion())}, run.threshold);
    row.verdict = ruling.verdict;
    row.note = std::move(ruling.note);
  }
  for (CurveRow& curve : run.rows<CurveRow>()) {  // these names stood for the areas over any sizes
    curve.area = std::exchange(curve.cpr, kNoEstimate);
    curve.distance = std::exchange(curve.cmd, kNoEstimate);
  }
  drop_comparisons_of_copies(run);
}

}  // namespace circuitsweep::page
