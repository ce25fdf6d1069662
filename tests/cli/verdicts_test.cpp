#include <array>
#include <cmath>
#include <format>
#include <ranges>

#include "base/json.h"
#include "circuit/files.h"
#include "cli/program.h"
#include "support/dense.h"
#include "tables/csv.h"

// No output makes a claim that the data does not support.
namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::array kLogitDiff{Metric::LogitDiff};

double number(const CsvRow& row, const char* column) { return std::stod(row.at(column)); }

class Claims : public Program {
 protected:
  // Pairs that the tiny GPT-2 gets right, and on which corruption clearly helps the wrong answer.
  Claims() {
    std::vector<Pair> all = random_pairs({.count = 400, .seed = 1, .groups = 0});
    for (Pair& pair : all) {
      pair.correct.resize(1);
      pair.incorrect.resize(1);
    }
    const std::vector<double> clean = dense_.clean_metrics(all, kLogitDiff)[0];
    const std::vector<double> corrupt = dense_.corrupted_metrics(all, kLogitDiff)[0];
    for (auto&& [pair, before, after] : std::views::zip(all, clean, corrupt)) {
      if (before < 0) std::swap(pair.correct, pair.incorrect);
      if (before * after < 0) task_.push_back(pair);
    }
  }

  const DenseModel& dense() const { return dense_; }
  const std::vector<Pair>& task() const { return task_; }

  // The task, with the answers swapped in every `step`-th pair, which the model then gets wrong.
  std::vector<Pair> swapped(std::ptrdiff_t step = 1) const {
    std::vector<Pair> pairs = task_;
    for (Pair& pair : pairs | std::views::stride(step)) std::swap(pair.correct, pair.incorrect);
    return pairs;
  }

  // Runs a job on these pairs into out/, and returns what it printed.
  std::string run_on(std::span<const Pair> pairs, const std::string& keys,
                     const std::string& dataset_keys = "keep: all") {
    write_pairs("task.jsonl", pairs);
    write("job.yaml",
          std::format("{{models: gpt2, datasets: {{path: task.jsonl, {}}}, examples: all, device: cpu, {}}}",
                      dataset_keys, keys));
    std::filesystem::remove_all(path("out"));
    const Outcome outcome = run("out");
    EXPECT_THAT(outcome, Exits(0, ""));
    return outcome.out;
  }

  // Checks that every output of a run of one cell has this verdict and note.
  void expect_everywhere(const std::string& printed, const std::string& verdict, const std::string& note) {
    for (const char* table : {"out/sweep.csv", "out/summary.csv"}) {
      EXPECT_EQ(rows(table).at(0).at("verdict"), verdict);
      EXPECT_THAT(rows(table).at(0).at("note"), HasSubstr(note));
    }
    EXPECT_THAT(printed, AllOf(HasSubstr("]  " + verdict), HasSubstr(note)));
    expect_in_report(verdict, note);
  }

  void expect_in_report(const std::string& verdict, const std::string& note) const {
    const std::string report = read("out/report.md");
    EXPECT_THAT(report, HasSubstr(note));
    for (const std::string word : {"met", "not met", "inconclusive", "no claim"})
      EXPECT_EQ(report.contains("**" + word + "**"), word == verdict) << word << '\n' << report;
  }

  // Gives out/ the summary of the first release, which would have said `met`, and makes its report again.
  void report_from_old_tables() {
    std::vector<Fields> table = read_table(path("out/summary.csv"));
    const auto place = [&](const char* name) { return std::ranges::find(table[0], name) - table[0].begin(); };
    for (Fields& line : table | std::views::drop(1)) {
      line.at(place("verdict")) = "met";
      line.at(place("capable")) = line.at(place("metric")) == "kl" ? "" : "yes";
    }
    const std::size_t old_columns = place("note");
    std::string text;
    for (Fields& line : table) {
      line.resize(old_columns);
      text += csv_line(line);
    }
    write("out/summary.csv", text);
    Json manifest = Json::parse(read("out/manifest.json"));
    manifest.erase("outputs");  // the checksums, which that release did not write
    write("out/manifest.json", manifest.dump());
    EXPECT_THAT(call({"report", "out"}), Exits(0, ""));
  }

 private:
  DenseModel dense_{path("gpt2")};
  std::vector<Pair> task_;
};

TEST_F(Claims, ASoundCircuitIsMetAndItsRowErrorIsThatOfTheDenseModel) {
  expect_everywhere(run_on(task(), "sizes: 60%"), "met", "rows not held out");
  const CsvRow cell = rows("out/sweep.csv").at(0);
  EXPECT_EQ(cell.at("dtype"), "float32");
  EXPECT_EQ(number(cell, "distinct"), task().size());

  ASSERT_THAT(call({"export", "out", "--out", "circuit.json"}), Exits(0, ""));
  const std::array circuits{read_circuit(path("circuit.json"), {kGraph, dense().architecture().d_model}),
                            Circuit::empty(kGraph), Circuit::full(kGraph)};
  const auto values = dense().evaluate(task(), circuits, {}, kLogitDiff);
  std::array<double, 2> distances{};
  for (std::size_t i = 0; i < task().size(); ++i) {
    for (const std::size_t run : {0, 1}) distances.at(run) += std::abs(values[run][0][i] - values[2][0][i]);
  }
  EXPECT_NEAR(number(cell, "row_error"), distances[0] / distances[1], 1e-4);

  report_from_old_tables();
  expect_in_report("met", "An earlier release");
  std::filesystem::remove(path("out/results.h5"));
  ASSERT_THAT(call({"report", "out"}), Exits(0, ""));
  expect_in_report("inconclusive", "run the job again");
}

TEST_F(Claims, ACircuitThatPrefersTheWrongAnswerIsNotSufficient) {
  const std::string printed = run_on(task(), "sizes: 2%, threshold: 0.01");
  ASSERT_LT(number(rows("out/sweep.csv").at(0), "raw"), 0);
  ASSERT_GT(number(rows("out/sweep.csv").at(0), "ci_low"), 0.01);
  expect_everywhere(printed, "inconclusive", "not clearly above chance");
  report_from_old_tables();
  expect_in_report("inconclusive", "not clearly above chance");

  run_on(task(), "sizes: smallest, threshold: 0.01");
  EXPECT_EQ(rows("out/sweep.csv").at(0).at("verdict"), "met");
  EXPECT_GT(number(rows("out/sweep.csv").at(0), "raw"), 0);
}

TEST_F(Claims, CopiesOfEightPairsCountAsEight) {
  const std::span eight = std::span(task()).first(8);
  const auto width = [&] {
    const CsvRow cell = rows("out/sweep.csv").at(0);
    return number(cell, "ci_high") - number(cell, "ci_low");
  };
  run_on(eight, "sizes: 30%");
  const double alone = width();
  const std::vector<Pair> copies(std::from_range, std::views::repeat(eight, 30) | std::views::join);
  expect_everywhere(run_on(copies, "sizes: 30%"), "inconclusive", "only 8 of the 20");
  EXPECT_EQ(rows("out/sweep.csv").at(0).at("n"), "240");
  EXPECT_NEAR(width(), alone, 0.2 * alone);
  report_from_old_tables();
  expect_in_report("inconclusive", "only 8 of the 20");
}

TEST_F(Claims, ThreeRowsDecideNothingButStillGiveASmallestSize) {
  const std::span three = std::span(task()).first(3);
  expect_everywhere(run_on(three, "sizes: 60%"), "inconclusive", "only 3 of the 20");
  expect_everywhere(run_on(three, "sizes: smallest"), "inconclusive", "chosen on few distinct pairs");
}

TEST_F(Claims, AModelThatCannotDoTheTaskGetsNoClaimAndRanksNoMethod) {
  for (const char* keys : {"sizes: smallest", "sizes: 60%"})
    expect_everywhere(run_on(swapped(), keys), "no claim", "the model is not clearly above chance");
  report_from_old_tables();
  expect_in_report("no claim", "cannot do this task");

  const std::string compared = "circuits: [eap-ig, magnitude], sizes: 30%";
  run_on(swapped(), compared);
  EXPECT_EQ(rows("out/differences.csv").at(0).at("better"), "no claim");
  EXPECT_THAT(read("out/report.md"), Not(HasSubstr("Ranking of methods")));
  run_on(task(), compared);
  EXPECT_EQ(rows("out/differences.csv").at(0).at("better"), "a");
  EXPECT_THAT(read("out/report.md"), HasSubstr("Ranking of methods"));
}

TEST_F(Claims, KeepingTheLuckyRowsOfAGuessingModelGivesNoClaim) {
  for (const std::string metric : {"logit_diff", "kl"}) {
    const std::string printed = run_on(swapped(2), "sizes: 60%", "keep: correct, metric: " + metric);
    ASSERT_GE(number(rows("out/sweep.csv").at(0), "distinct"), 20);
    expect_everywhere(printed, "no claim", "the model is not clearly above chance");
    EXPECT_THAT(read("out/report.md"), HasSubstr("of the drawn rows right"));
    report_from_old_tables();
    expect_in_report("inconclusive", "run the job again");
  }
  run_on(swapped(2), "circuits: [eap-ig, magnitude], sizes: 30%, seeds: [0, 1]", "keep: correct");
  EXPECT_EQ(rows("out/differences.csv").at(0).at("better"), "no claim");
  expect_everywhere(run_on(swapped(8), "sizes: 60%", "keep: correct"), "met", "rows not held out");
}

TEST_F(Claims, KlGetsNoClaimWhereTheOtherMetricsShowNoTask) {
  const std::string both = "metrics: [logit_diff, kl]";
  run_on(swapped(), "sizes: 90%", both);
  EXPECT_EQ(rows("out/sweep.csv").at(1).at("verdict"), "no claim");
  expect_in_report("no claim", "by the dataset's other metrics");
  report_from_old_tables();
  expect_in_report("no claim", "by the dataset's other metrics");

  run_on(task(), "sizes: 90%", both);
  EXPECT_EQ(rows("out/sweep.csv").at(1).at("capable"), "yes");
  expect_in_report("met", "rows not held out");
  expect_everywhere(run_on(swapped(), "sizes: 90%", "metric: kl"), "met", "rows not held out");
}

TEST_F(Claims, AnOldFolderLosesOnlyItsComparisonsOnCopies) {
  write_pairs("task.jsonl", task());
  write_pairs("twice.jsonl", std::vector(std::from_range, std::views::repeat(task(), 2) | std::views::join));
  write("job.yaml", R"({models: gpt2, datasets: [task.jsonl, twice.jsonl], examples: all, device: cpu,
                        circuits: {method: eap-ig, random_circuits: 2}, sizes: 30%})");
  ASSERT_THAT(run("out"), Exits(0, ""));
  report_from_old_tables();
  const std::string report = read("out/report.md");
  const std::size_t second = report.find("### gpt2 · twice");
  EXPECT_THAT(report.substr(0, second), AllOf(HasSubstr("counted every copy"), HasSubstr("2 drawn; gap")));
  EXPECT_THAT(report.substr(second), Not(HasSubstr("2 drawn; gap")));
}

TEST_F(Claims, AKnockoutHasOneVerdictUnderTheCriterionRatio) {
  run_on(task(), "sizes: 60%, interventions: knockout, criterion: ratio");
  const CsvRow cell = rows("out/summary.csv").at(0);
  EXPECT_LT(number(cell, "ratio"), 0);
  EXPECT_EQ(cell.at("verdict"), "met");
  expect_in_report("met", "by score");
}

TEST_F(Claims, OnlyAreasOverMibsSizesAreCprAndCmd) {
  run_on(task(), "circuits: [eap, eap-ig], sizes: [10%, 50%]");
  EXPECT_EQ(rows("out/curves.csv").at(0).at("cpr"), "");
  const std::vector<CsvRow> cells = rows("out/sweep.csv");
  EXPECT_NEAR(number(rows("out/curves.csv").at(0), "area"),
              0.4 * (number(cells.at(0), "score") + number(cells.at(1), "score")) / 2, 1e-6);
  EXPECT_EQ(rows("out/differences.csv").back().at("measure"), "distance");
  EXPECT_THAT(read("out/report.md"),
              AllOf(HasSubstr("Area under the score"), Not(HasSubstr("CPR")), Not(HasSubstr("CMD"))));

  run_on(task(), "circuits: [eap, eap-ig], sizes: mib");
  const CsvRow curve = rows("out/curves.csv").at(0);
  EXPECT_EQ(number(curve, "cpr"), number(curve, "area"));
  EXPECT_EQ(rows("out/differences.csv").back().at("measure"), "cmd");
  EXPECT_THAT(read("out/report.md"), AllOf(HasSubstr("CPR"), HasSubstr("CMD")));
}

TEST_F(Claims, NoTableSetsACircuitAgainstAnEmptyRandomOne) {
  run_on(task(), "circuits: [{method: eap-ig, random_circuits: 2}, random], sizes: [0, 50%]");
  for (const char* table : {"out/baselines.csv", "out/differences.csv"}) {
    ASSERT_EQ(rows(table).size(), 1) << table;
    EXPECT_EQ(rows(table)[0].at("size"), "50%");
  }
  EXPECT_THAT(read("out/report.md"),
              AllOf(HasSubstr("random is left out at 0"), Not(HasSubstr("Ranking of methods"))));
}

TEST_F(Claims, TheReportCountsRowsFromOne) {
  run_on(std::span(task()).first(1), "sizes: 30%");
  EXPECT_THAT(read("out/report.html"), HasSubstr("rows 1 of the data"));
}

}  // namespace
}  // namespace circuitsweep::testing
