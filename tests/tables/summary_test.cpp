#include "tables/summary.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "stats/bootstrap_of.h"
#include "tables/display.h"

namespace circuitsweep::testing {
namespace {

// Every example has the same values, so every interval is a point.
ScoredCell cell_with(double raw, std::size_t edges) {
  const auto constant = [](double value) { return bootstrap_of(32).mean(std::vector(32, value)); };
  return {.terms = Terms{.clean = constant(4),
                         .corrupt = constant(-4),
                         .empty = constant(1),
                         .full = constant(3),
                         .raw = constant(raw)},
          .examples = 32,
          .edges = edges,
          .count = 10};
}

TEST(Summary, AveragesOverSeedsAndJudgesByTheCriterion) {
  SummaryLabels labels;
  labels.ranking = Ranking::Signed;
  const std::array seeds{cell_with(2.5, 7), cell_with(3, 8)};
  const SummaryRow row = summarize(labels, seeds, Criterion::Score, 0.7);
  EXPECT_EQ(row.seeds, 2);
  EXPECT_EQ(row.edges, 7.5);
  EXPECT_EQ(row.count, 10);
  EXPECT_EQ(row.raw, 2.75);
  EXPECT_EQ(row.score.value, 0.875);
  EXPECT_EQ(row.score_vs_corrupt.value, 6.75 / 8);
  EXPECT_EQ(row.ratio.value, 2.75 / 4);
  EXPECT_DOUBLE_EQ(row.score_sd, 0.25 / std::sqrt(2));
  EXPECT_EQ(row.empty_keeps, 0.25);
  EXPECT_EQ(row.capable, true);
  EXPECT_EQ(row.verdict, Verdict::Met);
  EXPECT_EQ(summarize(labels, seeds, Criterion::Ratio, 0.7).verdict, Verdict::Inconclusive);
}

TEST(Summary, LeavesEmptyWhatDoesNotExist) {
  const std::array measured{cell_with(2, 7)};
  SummaryLabels labels;
  labels.intervention = value_in(kInterventions, "knockout").value();
  const SummaryRow knockout = summarize(labels, measured, Criterion::Score, 0.7);
  EXPECT_EQ(knockout.empty_keeps, 0.75);
  EXPECT_TRUE(std::isnan(knockout.count) && std::isnan(knockout.score_sd));

  labels.metric = Metric::Kl;
  const SummaryRow kl = summarize(labels, measured, Criterion::Score, 0.7);
  EXPECT_TRUE(!kl.capable && std::isnan(kl.empty_keeps));

  const std::array seeds{cell_with(2, 7), ScoredCell{.status = "no circuit", .examples = 2}};
  const SummaryRow partial = summarize(labels, seeds, Criterion::Score, 0.7);
  EXPECT_EQ(partial.status, "no circuit");
  EXPECT_EQ(partial.examples, 17);
  EXPECT_TRUE(std::isnan(partial.raw) && std::isnan(partial.score.value));
  EXPECT_EQ(partial.verdict, Verdict::None);
}

TEST(SummaryDisplay, SaysCommonLabelsOnceAndRoundsWhatTheFileHolds) {
  SummaryRow row = summarize({}, std::array{cell_with(2.5, 7)}, Criterion::Score, 0.7);
  row.size = "10";
  row.raw = 0.0125 - 1e-12;  // the file has 0.0125
  SummaryRow failed = summarize({}, std::array{ScoredCell{.status = "failed: x", .examples = 32}}, {}, 0.7);
  failed.size = "5%";
  SummaryDisplay display;
  display.add(1, failed);
  display.add(0, row);
  EXPECT_EQ(display.text(Criterion::Ratio),
            "level=edge  intervention=patching  metric=logit_diff  seeds=1  n=32  threshold=0.7\n\n"
            "size  nodes   edges     raw   score  95% interval      ratio   verdict  note\n"
            "10        0       7   0.013   0.750  [ 0.750,  0.750]   0.625  met\n"
            "5%                                                                      failed: x\n");
}

}  // namespace
}  // namespace circuitsweep::testing
