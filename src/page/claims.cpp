#include "page/claims.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <limits>
#include <tuple>

#include "page/numbers.h"

namespace circuitsweep::page {
namespace {

// A caveat is added if the empty circuit keeps at least this fraction of the metric, or if the model gets at
// least this fraction of the rows wrong.
constexpr double kLargeFraction = 0.25;

// The rows of other tables that belong to a row of summary.csv, by its summary_key.
struct Evidence {
  RowIndex<BaselineRow> baselines;
  RowIndex<MinimalityRow> minimality;
  RowIndex<TransferRow> transfer;  // by the row of the place where the circuit was found
  RowIndex<Row> tasks;             // the measured rows, by task_key
};

Test judge_test(const Row& row, const Evidence& evidence) {
  Test test{.row = &row, .kind = kind_of(row.intervention)};
  if (!row.is_empty()) test.random = evidence.baselines.first(summary_key(row));
  if (test.kind != TestKind::CircuitOnly || obstacle_of(row.task())) return test;
  test.as_score = side_of(row.score, row.run->threshold);
  test.as_ratio = side_of(row.ratio, row.run->threshold);
  return test;
}

// A ratio of two scores says something only if the model does both tasks, each on enough pairs.
Ruling judge_specificity(const Row& home, const TransferRow& control, const Evidence& evidence) {
  const auto on = [&](const Row& row) {
    return decide_verdict({.task = row.task(), .tested = control.specificity}, kLeastSpecificity);
  };
  const Row* away = evidence.tasks.first(task_key(control));
  if (away == nullptr || home.verdict == Verdict::NoClaim || !obstacle_of(away->task())) return on(home);
  Ruling ruling = on(*away);
  if (!ruling.note.empty()) ruling.note.insert(0, "on the control task, ");
  return ruling;
}

// The distinct verdicts of a claim's tests of one kind.
using Verdicts = std::set<Verdict>;
Verdicts verdicts_of(const Claim& claim, TestKind kind) {
  Verdicts verdicts;
  for (const Test& test : claim.tests) {
    if (test.kind == kind) verdicts.insert(test.row->verdict);
  }
  return verdicts;
}

bool has_score(const Verdicts& verdicts) { return !verdicts.empty() && verdicts != Verdicts{Verdict::None}; }

Conclusion conclude(const Claim& claim) {
  const Test& first = claim.tests.front();
  const Verdicts verdicts = verdicts_of(claim, first.kind);
  if (verdicts.contains(Verdict::NoClaim)) return Conclusion::NoClaim;
  if (!has_score(verdicts)) return Conclusion::NoScore;
  if (first.kind == TestKind::Knockout) return Conclusion::Open;
  if (!verdicts.contains(Verdict::Met))
    return verdicts.contains(Verdict::Inconclusive) ? Conclusion::Inconclusive : Conclusion::NotSufficient;
  if (first.kind == TestKind::PatchingIn)
    return first.beats_random() ? Conclusion::PatchesIn : Conclusion::Open;
  return verdicts == Verdicts{Verdict::Met} ? Conclusion::Sufficient : Conclusion::DependsOnTest;
}

bool is_whole_graph(const Claim& claim) { return claim.row().size_fraction() >= 1; }

std::set<Flag> flags_of(const Claim& claim) {
  if (is_whole_graph(claim)) return {Flag::WholeGraph};
  std::set<Flag> flags;
  const auto disagree = [](const Verdicts& one, const Verdicts& other) {
    return one.contains(Verdict::Met) &&
           (other.contains(Verdict::NotMet) || other.contains(Verdict::Inconclusive));
  };
  const Verdicts alone = verdicts_of(claim, TestKind::CircuitOnly);
  const Verdicts patched_in = verdicts_of(claim, TestKind::PatchingIn);
  if (disagree(patched_in, alone) || disagree(alone, patched_in)) flags.insert(Flag::TestsDisagree);
  for (const Test& test : claim.tests) {
    const bool met = test.row->verdict == Verdict::Met;
    const bool judged_twice = test.as_ratio != ThresholdSide::None && test.as_score != ThresholdSide::None;
    if (judged_twice && (test.as_score == ThresholdSide::Above) != (test.as_ratio == ThresholdSide::Above))
      flags.insert(Flag::RatioDisagrees);
    if (met && test.kind == TestKind::PatchingIn && test.random == nullptr) flags.insert(Flag::NoBaseline);
    if (met && test.kind != TestKind::Knockout && test.random != nullptr && !test.beats_random())
      flags.insert(Flag::LikeRandom);
    if (test.row->verdict != Verdict::None && test.row->shared_rows > 0) flags.insert(Flag::SharedRows);
  }
  return flags;
}

std::vector<Property> untested_properties(const Claim& claim) {
  const auto scored = [&](TestKind kind) { return has_score(verdicts_of(claim, kind)); };
  std::vector<Property> untested;
  if (!scored(TestKind::CircuitOnly) &&
      (!scored(TestKind::PatchingIn) || claim.conclusion == Conclusion::Open))
    untested.push_back(Property::Sufficiency);
  if (!scored(TestKind::Knockout)) untested.push_back(Property::Necessity);
  const auto says_nothing = [](const Control& control) {
    return control.ruling.verdict == Verdict::None || control.ruling.verdict == Verdict::NoClaim;
  };
  if (std::ranges::all_of(claim.controls, says_nothing)) untested.push_back(Property::Specificity);
  return untested;
}

Claim judge_claim(const Rows& rows, const Evidence& evidence) {
  Claim claim;
  for (const Row* row : rows) claim.tests.push_back(judge_test(*row, evidence));
  std::ranges::stable_sort(claim.tests, {}, &Test::kind);
  claim.members = evidence.minimality.all(summary_key(claim.row()));
  for (const Test& test : claim.tests) {
    for (const TransferRow* row : evidence.transfer.all(summary_key(*test.row))) {
      if (row->role == TransferRow::Role::Control)
        claim.controls.push_back({row, judge_specificity(*test.row, *row, evidence)});
    }
  }
  claim.conclusion = conclude(claim);
  claim.flags = flags_of(claim);
  claim.untested = untested_properties(claim);
  return claim;
}

SeriesClaims judge_series(const Rows& rows, const Evidence& evidence) {
  const auto or_last = [](double value) {
    return std::isnan(value) ? std::numeric_limits<double>::infinity() : value;
  };
  const auto searched_under = [](const Row& row) {
    return is_searched(row) ? field_text(row.intervention) : "";
  };
  SeriesClaims series;
  for (const Rows& circuit : group_by(rows, &Row::size, searched_under))
    series.claims.push_back(judge_claim(circuit, evidence));
  std::ranges::stable_sort(series.claims, {},
                           [&](const Claim& it) { return or_last(it.row().size_fraction()); });
  // The claim with the least tuple is featured. Among equal tuples the first wins, which has the least size.
  const auto preference = [&](const Claim& claim) {
    const Row& row = claim.row();
    const bool met = row.verdict == Verdict::Met;
    const auto search = is_searched(row) ? std::ranges::find(rows, &row) : rows.end();
    return std::tuple(claim.tests.front().kind, row.verdict == Verdict::None, search, is_whole_graph(claim),
                      !met, met ? 0 : or_last(-row.score.value));
  };
  series.featured_index = std::ranges::min_element(series.claims, {}, preference) - series.claims.begin();
  return series;
}

bool has_unclear_denominator(const Row* row) { return row->note.starts_with(kUnclearDenominator); }

// What shows that the model cannot do the task.
std::string incapacity_text(const Row& row) {
  if (row.incorrect > 0)
    return std::format("it gets {:.0f}% of the drawn rows right, which is not clearly above chance",
                       100 * (1 - row.wrong_fraction()));
  const Chance chance = traits(row.metric).chance;
  if (chance == Chance::None) return "by the dataset's other metrics it is not clearly above chance";
  return std::format(
      "its {} is {}, which is not clearly above {}", field_text(row.metric), with_interval(row.clean),
      chance == Chance::Corrupted ? "the corrupted prompts' " + decimal(row.corrupt) : "chance");
}

// The caveats about how much the model and the data leave for any circuit to explain.
std::vector<std::string> task_caveats(const Rows& rows, const Row& typical) {
  if (typical.capable == false) {
    return {
        std::format("The model cannot do this task: {}. No "
                    "score here describes a circuit for it, and no method is ranked on it.",
                    incapacity_text(typical))};
  }
  std::vector<std::string> caveats;
  if (const auto obstacle = obstacle_of(typical.task()); obstacle && !std::isnan(typical.raw))
    caveats.push_back(
        std::format("No test is decided on this task, and no method ranked: {}.", obstacle->note));
  if (const double wrong = typical.wrong_fraction(); wrong >= kLargeFraction) {
    caveats.push_back(std::format(
        "The model gets {:.0f}% of the drawn rows wrong. Its metric and all scores describe only the others.",
        100 * wrong));
  }
  std::vector<std::string> kept;
  std::vector<std::string> unclear;
  for (const Rows& test : group_by(rows, &Row::intervention)) {
    const std::string name = field_text(test.front()->intervention);
    const auto much =
        std::ranges::find_if(test, [](const Row* row) { return row->empty_keeps >= kLargeFraction; });
    if (much != test.end()) kept.push_back(std::format("{:.0f}% under {}", 100 * (*much)->empty_keeps, name));
    if (std::ranges::any_of(test, has_unclear_denominator)) unclear.push_back(name);
  }
  if (!kept.empty()) {
    caveats.push_back(
        std::format("With no circuit at work, the model keeps much of its {}: {}. A share of the full model "
                    "counts that part for the circuit; the score does not.",
                    field_text(typical.metric), join(kept, ", ")));
  }
  if (!unclear.empty()) {
    caveats.push_back(std::format(
        "Under {}, what there is to recover is not clear of zero, so even a narrow interval is inconclusive.",
        join(unclear, ", ")));
  }
  return caveats;
}

std::vector<std::string> caveats_of(const Rows& rows, const Row& typical) {
  std::vector<std::string> caveats = task_caveats(rows, typical);
  if (const Row* most = std::ranges::max(rows, {}, &Row::shared_rows); most->shared_rows > 0) {
    caveats.push_back(std::format(
        "Discovery and evaluation rows overlap: up to {} of the {} evaluated rows also served to find the "
        "circuit, so those scores are not held out.",
        count_text(most->shared_rows), count_text(most->examples)));
  }
  Rows empty = rows;
  std::erase_if(empty, std::not_fn(&Row::is_empty_random));
  for (const Rows& series : group_by(empty, series_key)) {
    Fields sizes;
    for (const Rows& same : group_by(series, &Row::size)) sizes.push_back(same.front()->size);
    caveats.push_back(std::format(
        "{} is left out at {}, where it holds no {} after pruning and so is no baseline, and it is not "
        "ranked. The key random_circuits draws connected circuits of a circuit's own size.",
        method_name(*series.front()), join(sizes, ", "), field_text(series.front()->level)));
  }
  for (const Rows& same : group_by(rows, &Row::status)) {
    if (same.front()->status != kOkStatus)
      caveats.push_back(std::format("{} of {} tests: {}.", same.size(), rows.size(), same.front()->status));
  }
  return caveats;
}

}  // namespace

const Control* Claim::worst_control() const {
  constexpr std::array kWorstFirst{Verdict::NotMet, Verdict::Inconclusive, Verdict::Met, Verdict::NoClaim,
                                   Verdict::None};
  const auto worst = std::ranges::min_element(controls, {}, [&](const Control& control) {
    return std::pair(std::ranges::find(kWorstFirst, control.ruling.verdict), control.row->specificity.value);
  });
  return worst == controls.end() ? nullptr : &*worst;
}

TestKind kind_of(Intervention intervention) {
  if (is_knockout(intervention)) return TestKind::Knockout;
  return intervention.fill == Fill::Clean ? TestKind::PatchingIn : TestKind::CircuitOnly;
}

std::vector<Experiment> judge_experiments(const Runs& runs) {
  const auto home_key = [](const TransferRow& row) { return summary_key(labels_at_home(row)); };
  Rows measured_rows = all_rows<Row>(runs);
  std::erase_if(measured_rows, [](const Row* row) { return std::isnan(row->clean.value); });
  const Evidence evidence{.baselines{all_rows<BaselineRow>(runs), summary_key},
                          .minimality{all_rows<MinimalityRow>(runs), summary_key},
                          .transfer{all_rows<TransferRow>(runs), home_key},
                          .tasks{measured_rows, task_key}};
  const auto run_name = [](const Row& row) { return row.run->name; };
  std::vector<Experiment> experiments;
  for (Rows& rows : group_by(all_rows<Row>(runs), task_key, run_name)) {
    const auto measured =
        std::ranges::find_if(rows, [](const Row* row) { return !std::isnan(row->clean.value); });
    Experiment& experiment = experiments.emplace_back();
    experiment.row = measured == rows.end() ? rows.front() : *measured;
    experiment.caveats = caveats_of(rows, *experiment.row);
    std::erase_if(rows, std::mem_fn(&Row::is_empty_random));
    for (const Rows& series : group_by(rows, series_key))
      experiment.series.push_back(judge_series(series, evidence));
  }
  return experiments;
}

bool is_threshold_suspect(const Run& run) {
  return run.first_was_default || run.threshold != run.first_threshold;
}

std::string threshold_history(const Run& run) {
  const std::string threshold = shortest_text(run.threshold);
  if (run.threshold != run.first_threshold) {
    return std::format(
        "The threshold, {}, was changed after results existed: the folder's first run had {}{}.", threshold,
        run.first_was_default ? "the default, " : "", shortest_text(run.first_threshold));
  }
  return std::format("The threshold, {}, {}.", threshold,
                     run.first_was_default ? "is the default: the job stated none before its first run"
                                           : "was stated before the first run");
}

}  // namespace circuitsweep::page
