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

void rescore_rows(Run& run, const Hdf5File& file) {
  const auto address = [](const SweepRow& cell) { return &cell; };
  const RowIndex<SweepRow> cells({std::from_range, run.rows<SweepRow>() | std::views::transform(address)},
                                 summary_key);
  StoredScorer scorer(run, file);
  for (Row& row : run.rows<Row>()) {
    // An accuracy cannot tell pairs apart, and its chance level is not stored.
    if (!is_old(row) || traits(row.metric).chance == Chance::FractionOfAnswers) continue;
    std::vector<ScoredCell> seeds;
    for (const SweepRow* cell : cells.all(summary_key(row))) {
      seeds.push_back(scorer.score(*cell));
      // The report has its own flags for the qualifiers.
      seeds.back().qualifiers.has_random_circuits = true;
    }
    if (!seeds.empty()) rescore(row, seeds);
  }
}

void drop_comparisons(Run& run) {
  run.rows<CurveRow>().clear();
  run.rows<BaselineRow>().clear();
  run.rows<MinimalityRow>().clear();
  run.rows<DifferenceRow>().clear();
  run.rows<TransferRow>().clear();
  run.cautions.emplace_back(
      "Its comparisons between circuits are left out, because their intervals counted every copy of a pair.");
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
  for (Row& row : rows | std::views::filter(is_old)) {
    Ruling ruling = decide_verdict({.task = row.task(), .tested = row.under(row.criterion())}, run.threshold);
    row.verdict = ruling.verdict;
    row.note = std::move(ruling.note);
  }
  for (CurveRow& curve : run.rows<CurveRow>()) {  // these names stood for the areas over any sizes
    curve.area = std::exchange(curve.cpr, kNoEstimate);
    curve.distance = std::exchange(curve.cmd, kNoEstimate);
  }
  const auto has_copies = [](const Row& row) { return row.distinct_pairs < kMostlyDistinct * row.examples; };
  if (std::ranges::any_of(rows, has_copies)) drop_comparisons(run);
}

}  // namespace circuitsweep::page
