#include "page/verdicts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <limits>
#include <tuple>

#include "base/text.h"
#include "page/words.h"

namespace circuitsweep::page {
namespace {

constexpr std::array<std::string_view, 4> kVerdicts{"no score", "met", "not met", "inconclusive"};

const Columns kTestColumns{"model",   "dataset", "circuit",      "level",
                           "ranking", "size",    "intervention", "metric"};

// The tables that add to a row of summary.csv.
struct Evidence {
  RowIndex baselines;
  RowIndex minimality;
  RowIndex transfer;
};

// The table's own verdict also knows whether the denominator differs from zero, so it is used where it can
// be.
Verdict judge_column(const Row& row, const std::string& column) {
  if (column == row.run->criterion) {
    const auto* found = std::ranges::find(kVerdicts, row["verdict"]);
    return found == kVerdicts.end() ? Verdict::None : static_cast<Verdict>(found - kVerdicts.begin());
  }
  const Verdict verdict = judge(row.estimate(column), row.run->threshold);
  const Estimate clean = row.estimate("clean");
  const bool no_whole = column == "ratio" && clean.low <= 0 && clean.high >= 0;
  return no_whole && verdict != Verdict::None ? Verdict::Inconclusive : verdict;
}

Test judge_test(const Row& row, const Evidence& evidence) {
  Test test{&row, evidence.baselines.first(row.key(kTestColumns)), kind_of(row)};
  test.as_score = judge_column(row, "score");
  if (test.kind == TestKind::CircuitOnly) test.as_share = judge_column(row, "ratio");
  test.verdict = judge_column(row, test.criterion());
  return test;
}

class Tally {
 public:
  Tally(const Claim& claim, TestKind kind) {
    for (const Test& test : claim.tests) {
      if (test.kind == kind) verdicts_.push_back(test.verdict);
    }
  }

  bool was_run() const { return !verdicts_.empty(); }
  bool any(Verdict verdict) const { return std::ranges::count(verdicts_, verdict) > 0; }
  bool all(Verdict verdict) const { return std::ranges::count(verdicts_, verdict) == std::ssize(verdicts_); }
  bool any_short() const { return any(Verdict::NotMet) || any(Verdict::Inconclusive); }

 private:
  std::vector<Verdict> verdicts_;
};

Conclusion conclude(const Claim& claim) {
  if (std::ranges::any_of(claim.tests, [](const Test& test) { return (*test.row)["capable"] == "no"; }))
    return Conclusion::NoClaim;
  const Test& first = claim.tests.front();
  const Tally tally(claim, first.kind);
  if (tally.all(Verdict::None)) return Conclusion::NoScore;
  if (first.kind == TestKind::Knockout) return Conclusion::Open;
  if (!tally.any(Verdict::Met))
    return tally.any(Verdict::Inconclusive) ? Conclusion::Inconclusive : Conclusion::NotSufficient;
  if (first.kind == TestKind::PatchingIn)
    return first.beats_random() ? Conclusion::PatchesIn : Conclusion::Open;
  return tally.all(Verdict::Met) ? Conclusion::Sufficient : Conclusion::DependsOnTest;
}

bool is_whole_graph(const Claim& claim) { return size_fraction(claim.row()) >= 1; }

std::vector<Flag> flags_of(const Claim& claim) {
  if (is_whole_graph(claim)) return {Flag::WholeGraph};
  std::set<Flag> flags;
  const Tally alone(claim, TestKind::CircuitOnly);
  const Tally patched_in(claim, TestKind::PatchingIn);
  if ((patched_in.any(Verdict::Met) && alone.any_short()) ||
      (alone.any(Verdict::Met) && patched_in.any_short()))
    flags.insert(Flag::TestsDisagree);
  for (const Test& test : claim.tests) {
    const bool met = test.verdict == Verdict::Met;
    const bool judged_twice = test.as_share != Verdict::None && test.as_score != Verdict::None;
    if (judged_twice && (test.as_score == Verdict::Met) != (test.as_share == Verdict::Met))
      flags.insert(Flag::ShareDisagrees);
    if (met && test.kind == TestKind::PatchingIn && test.random == nullptr) flags.insert(Flag::NoBaseline);
    if (met && test.kind != TestKind::Knockout && test.random != nullptr && !test.beats_random())
      flags.insert(Flag::LikeRandom);
    if (test.verdict != Verdict::None && test.row->number("shared_rows") > 0) flags.insert(Flag::SharedRows);
  }
  return {flags.begin(), flags.end()};
}

std::vector<std::string_view> open_criteria(const Claim& claim) {
  const auto scored = [&](TestKind kind) { return !Tally(claim, kind).all(Verdict::None); };
  std::vector<std::string_view> open;
  if (!scored(TestKind::CircuitOnly) &&
      (!scored(TestKind::PatchingIn) || claim.conclusion == Conclusion::Open))
    open.emplace_back("sufficiency");
  if (!scored(TestKind::Knockout)) open.emplace_back("necessity");
  if (std::ranges::all_of(claim.controls, [](const Control& it) { return it.verdict == Verdict::None; }))
    open.emplace_back("specificity");
  return open;
}

Claim judge_claim(const Rows& rows, const Evidence& evidence) {
  Claim claim;
  for (const Row* row : rows) claim.tests.push_back(judge_test(*row, evidence));
  std::ranges::stable_sort(claim.tests, {}, &Test::kind);
  claim.members = evidence.minimality.all(claim.row().key(kTestColumns));
  for (const Test& test : claim.tests) {
    for (const Row* row : evidence.transfer.all(test.row->key(kTestColumns))) {
      if ((*row)["role"] == "control")
        claim.controls.push_back({row, judge(row->estimate("specificity"), kLeastSpecificity)});
    }
  }
  claim.conclusion = conclude(claim);
  claim.flags = flags_of(claim);
  claim.open = open_criteria(claim);
  return claim;
}

Series judge_series(const Rows& rows, const Evidence& evidence) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto or_last = [](double value) { return std::isnan(value) ? +kInfinity : value; };
  Series series;
  const auto circuit_key = [](const Row* row) {
    return (*row)["size"] + (is_searched(*row) ? (*row)["intervention"] : "");
  };
  for (const Rows& size : group_by(rows, circuit_key)) series.claims.push_back(judge_claim(size, evidence));
  std::ranges::stable_sort(series.claims, {},
                           [&](const Claim& it) { return or_last(size_fraction(it.row())); });
  const auto preference = [&](const Claim& claim) {  // the least is featured; of equals, the first
    const Test& test = claim.tests.front();
    const bool met = test.verdict == Verdict::Met;
    const auto search = is_searched(claim.row()) ? std::ranges::find(rows, test.row) : rows.end();
    return std::tuple(test.kind, test.verdict == Verdict::None, search, is_whole_graph(claim), !met,
                      met ? 0 : or_last(-claim.row().number("score")));
  };
  series.featured = std::ranges::min_element(series.claims, {}, preference) - series.claims.begin();
  return series;
}

// What the model and the data leave for any circuit to explain.
std::vector<std::string> task_caveats(const Rows& rows, const Row& typical) {
  if (typical["capable"] == "no") {
    return {std::format(
        "The model cannot do this task: its {} is {}, which is not above chance. No score here describes a "
        "circuit for it.",
        typical["metric"], with_interval(typical.estimate("clean")))};
  }
  std::vector<std::string> caveats;
  const double wrong = typical.number("incorrect") / (typical.number("incorrect") + typical.number("n"));
  if (wrong >= kLargeShare) {
    caveats.push_back(
        std::format("The model gets {:.0f}% of the drawn rows wrong, and may be unable to do the task. Its "
                    "metric and all scores describe only the others.",
                    100 * wrong));
  }
  Fields kept;
  Fields unclear;
  for (const Rows& test : group_by(rows, {"intervention"})) {
    const std::string name = (*test.front())["intervention"];
    const auto much =
        std::ranges::find_if(test, [](const Row* row) { return row->number("empty_keeps") >= kLargeShare; });
    if (much != test.end())
      kept.push_back(std::format("{:.0f}% under {}", 100 * (*much)->number("empty_keeps"), name));
    const auto overruled = [](const Row* row) {
      const Verdict verdict = judge(row->estimate(row->run->criterion), row->run->threshold);
      return (*row)["verdict"] == "inconclusive" && (verdict == Verdict::Met || verdict == Verdict::NotMet);
    };
    if (std::ranges::any_of(test, overruled)) unclear.push_back(name);
  }
  if (!kept.empty()) {
    caveats.push_back(
        std::format("With no circuit at work, the model keeps much of its {}: {}. A share of the full model "
                    "counts that part for the circuit; the score does not.",
                    typical["metric"], join(kept, ", ")));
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
  const Row* most = *std::ranges::max_element(
      rows, {}, [](const Row* row) { return std::fmax(row->number("shared_rows"), 0); });
  if (most->number("shared_rows") > 0) {
    caveats.push_back(std::format(
        "Discovery and evaluation rows overlap: up to {} of the {} evaluated rows also served to find the "
        "circuit, so those scores are not held out.",
        count_text(most->number("shared_rows")), count_text(most->number("n"))));
  }
  for (const Rows& same : group_by(rows, {"status"})) {
    const std::string status = (*same.front())["status"];
    if (status != "ok")
      caveats.push_back(std::format("{} of {} tests: {}.", same.size(), rows.size(), status));
  }
  return caveats;
}

}  // namespace

const Control* Claim::worst_control() const {
  constexpr std::array kWorstFirst{Verdict::NotMet, Verdict::Inconclusive, Verdict::Met, Verdict::None};
  const auto worst = std::ranges::min_element(controls, {}, [&](const Control& control) {
    return std::pair(std::ranges::find(kWorstFirst, control.verdict), control.row->number("specificity"));
  });
  return worst == controls.end() ? nullptr : &*worst;
}

Verdict judge(const Estimate& estimate, double threshold) {
  if (std::isnan(estimate.value)) return Verdict::None;
  if (estimate.low >= threshold) return Verdict::Met;
  return estimate.high < threshold ? Verdict::NotMet : Verdict::Inconclusive;
}

TestKind kind_of(const Row& row) {
  if (row["intervention"] == "restore") return TestKind::PatchingIn;
  return row["intervention"].starts_with("knockout") ? TestKind::Knockout : TestKind::CircuitOnly;
}

std::vector<Task> judge_tasks(const Runs& runs) {
  const Evidence evidence{
      RowIndex(all_rows(runs, &Run::baselines), kTestColumns),
      RowIndex(all_rows(runs, &Run::minimality), kTestColumns),
      RowIndex(all_rows(runs, &Run::transfer), {"found_model", "found_dataset", "circuit", "level", "ranking",
                                                "size", "intervention", "found_metric"})};
  const auto task_key = [](const Row* row) {
    return row->key({"model", "dataset", "metric"}) + row->run->name;
  };
  std::vector<Task> tasks;
  for (const Rows& rows : group_by(all_rows(runs, &Run::summary), task_key)) {
    const auto scored = std::ranges::find_if(rows, [](const Row* row) { return !(*row)["clean"].empty(); });
    Task& task = tasks.emplace_back();
    task.row = scored == rows.end() ? rows.front() : *scored;
    task.control = task.row->run->control_datasets.contains((*task.row)["dataset"]);
    task.caveats = caveats_of(rows, *task.row);
    for (const Rows& series : group_by(rows, {"circuit", "level", "ranking"}))
      task.series.push_back(judge_series(series, evidence));
  }
  return tasks;
}

bool is_threshold_suspect(const Run& run) {
  return run.first_was_default || run.threshold != run.first_threshold;
}

std::string threshold_history(const Run& run) {
  if (run.threshold != run.first_threshold) {
    return std::format(
        "The threshold, {}, was changed after results existed: the folder's first run had {}{}.",
        run.threshold, run.first_was_default ? "the default, " : "", run.first_threshold);
  }
  return std::format("The threshold, {}, {}.", run.threshold,
                     run.first_was_default ? "is the default: the job stated none before its first run"
                                           : "was stated before the first run");
}

std::string_view text_of(Verdict verdict) { return kVerdicts.at(static_cast<std::size_t>(verdict)); }

std::string_view text_of(TestKind kind) {
  constexpr std::array kTexts{"circuit only", "patching-in", "necessity"};
  return kTexts.at(static_cast<std::size_t>(kind));
}

std::string_view text_of(Conclusion conclusion) {
  constexpr std::array kTexts{
      "sufficient", "depends on the test", "patches in", "not sufficient", "inconclusive", "open", "no claim",
      "no score"};
  return kTexts.at(static_cast<std::size_t>(conclusion));
}

std::string_view text_of(Flag flag) {
  constexpr std::array kTexts{"tests disagree",
                              "score and share disagree",
                              "patching-in has no baseline",
                              "random circuits do as much",
                              "not held out",
                              "whole graph"};
  return kTexts.at(static_cast<std::size_t>(flag));
}

std::string_view explanation(Flag flag) {
  constexpr std::array kTexts{
      "Patching-in and a circuit-only pass give different verdicts. Patching-in is far easier to pass, since "
      "one restored edge can carry the whole answer; rely on the circuit-only pass.",
      "A circuit-only pass meets the threshold as a score or as a share of the full model, but not as both. "
      "The score starts from the empty circuit's metric, and the share from zero.",
      "Patching-in met the threshold, but random circuits of this size may do so too. It is no evidence "
      "until the job sets random_circuits.",
      "A test met the threshold, but random circuits of the same size reach it too, or the lead over them is "
      "not clear of zero. That test does not single out this circuit.",
      "Some evaluated rows also served to discover the circuit or to choose its size.",
      "This is the whole graph, which meets any threshold by definition."};
  return kTexts.at(static_cast<std::size_t>(flag));
}

}  // namespace circuitsweep::page
