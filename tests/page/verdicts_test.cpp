#include "page/verdicts.h"

#include <gmock/gmock.h>

#include <limits>

#include "page/ranking.h"
#include "page/words.h"

namespace circuitsweep::page {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Values = std::map<std::string, std::string>;

// A run with the threshold 0.7, whose tables are written a row at a time.
class Judging : public ::testing::Test {
 protected:
  using Run = page::Run;  // GoogleTest has a private member of this name

  Judging() {
    run().threshold = run().first_threshold = 0.7;
    run().graphs["m"] = {12, 12, false};
  }

  Run& run() { return runs_.front(); }

  void add(std::vector<Row> Run::* table, Values values) {
    values.insert({{"model", "m"},
                   {"dataset", "d"},
                   {"circuit", "c"},
                   {"level", "edge"},
                   {"ranking", "absolute"},
                   {"size", "1%"},
                   {"intervention", "patching"},
                   {"metric", "logit_diff"},
                   {"status", "ok"}});
    std::vector<Fields> lines(2);
    for (const auto& [column, value] : values) {
      lines[0].push_back(column);
      lines[1].push_back(value);
    }
    (run().*table).emplace_back(run(), Row::header_of(lines[0]), lines[1]);
  }

  static Values around(const std::string& column, const std::string& stem, double value) {
    return {{column, field_text(value)},
            {stem + "_low", field_text(value - 0.05)},
            {stem + "_high", field_text(value + 0.05)}};
  }

  // A row of summary.csv whose ratio, unless `values` says otherwise, is its score.
  void test(const std::string& intervention, double score, Values values = {}) {
    values.insert({{"intervention", intervention},
                   {"capable", "yes"},
                   {"n", "64"},
                   {"verdict", score > 0.75   ? "met"
                               : score < 0.65 ? "not met"
                                              : "inconclusive"}});
    values.merge(around("score", "ci", score));
    values.merge(around("ratio", "ratio", score));
    values.merge(around("clean", "clean", 3));
    add(&Run::summary, values);
  }

  Task task() { return judge_tasks(runs_).at(0); }
  Claim claim() { return task().series.at(0).claim(); }
  std::vector<League> leagues() const { return rank_methods(runs_); }

 private:
  Runs runs_ = Runs(1);
};

TEST(Judge, NeedsTheWholeIntervalOnOneSide) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  EXPECT_EQ(judge({0.8, 0.7, 0.9}, 0.7), Verdict::Met);
  EXPECT_EQ(judge({0.8, 0.69, 0.9}, 0.7), Verdict::Inconclusive);
  EXPECT_EQ(judge({0.6, 0.5, 0.7}, 0.7), Verdict::Inconclusive);
  EXPECT_EQ(judge({0.6, 0.5, 0.69}, 0.7), Verdict::NotMet);
  EXPECT_EQ(judge({0.9, -kInfinity, kInfinity}, 0.7), Verdict::Inconclusive);
  EXPECT_EQ(judge({std::numeric_limits<double>::quiet_NaN()}, 0.7), Verdict::None);
}

TEST_F(Judging, IsSufficientOnlyWhereEveryCircuitOnlyPassIsMet) {
  test("patching", 0.9);
  EXPECT_EQ(claim().conclusion, Conclusion::Sufficient);
  EXPECT_THAT(claim().flags, IsEmpty());
  EXPECT_THAT(claim().open, ElementsAre("necessity", "specificity"));
  test("mean-positional", 0.7);
  EXPECT_EQ(claim().conclusion, Conclusion::DependsOnTest);
}

TEST_F(Judging, FlagsPatchingInThatDisagreesWithTheCircuitOnlyPass) {
  test("restore", 1.01);
  test("patching", 0.09);
  EXPECT_EQ(claim().conclusion, Conclusion::NotSufficient);
  EXPECT_EQ(claim().tests.front().verdict, Verdict::NotMet);
  EXPECT_EQ(claim().tests.back().verdict, Verdict::Met);
  EXPECT_THAT(claim().flags, ElementsAre(Flag::TestsDisagree, Flag::NoBaseline));
}

TEST_F(Judging, NeverLetsPatchingInStandWithoutBeatingABaseline) {
  test("restore", 1);
  EXPECT_EQ(claim().conclusion, Conclusion::Open);
  EXPECT_THAT(claim().open, ElementsAre("sufficiency", "necessity", "specificity"));
  add(&Run::baselines, {{"intervention", "restore"}, {"gap_low", "-0.1"}, {"random_mean", "0.5"}});
  EXPECT_EQ(claim().conclusion, Conclusion::Open);
  EXPECT_THAT(claim().flags, ElementsAre(Flag::LikeRandom));
  run().baselines.clear();
  add(&Run::baselines, {{"intervention", "restore"}, {"gap_low", "0.1"}, {"random_mean", "0.8"}});
  EXPECT_EQ(claim().conclusion, Conclusion::Open);
  run().baselines.clear();
  add(&Run::baselines, {{"intervention", "restore"}, {"gap_low", "0.4"}, {"random_mean", "0.5"}});
  EXPECT_EQ(claim().conclusion, Conclusion::PatchesIn);
  EXPECT_THAT(claim().flags, IsEmpty());
}

TEST_F(Judging, JudgesACircuitOnlyPassAsAScoreAndAsAShare) {
  test("patching", 0.8, around("ratio", "ratio", 0.6));
  EXPECT_EQ(claim().tests[0].as_score, Verdict::Met);
  EXPECT_EQ(claim().tests[0].as_share, Verdict::NotMet);
  EXPECT_THAT(claim().flags, ElementsAre(Flag::ShareDisagrees));
}

TEST_F(Judging, JudgesAKnockoutByWhatIsLostWhateverTheCriterion) {
  run().criterion = "ratio";
  test("knockout", 0.1, {{"verdict", "met"}});
  EXPECT_EQ(claim().tests[0].verdict, Verdict::NotMet);
  EXPECT_EQ(claim().conclusion, Conclusion::Open);
  EXPECT_THAT(claim().open, ElementsAre("sufficiency", "specificity"));
}

TEST_F(Judging, ClosesSpecificityOnlyWithAControlTask) {
  test("patching", 0.9);
  test("knockout", 0.9);
  Values elsewhere = around("specificity", "specificity", 9);
  elsewhere.insert(
      {{"found_model", "m"}, {"found_dataset", "d"}, {"found_metric", "logit_diff"}, {"dataset", "e"}});
  add(&Run::transfer, elsewhere);
  EXPECT_THAT(claim().open, ElementsAre("specificity"));
  elsewhere["role"] = "control";
  add(&Run::transfer, elsewhere);
  EXPECT_THAT(claim().open, IsEmpty());
  EXPECT_EQ(claim().worst_control()->verdict, Verdict::Met);
  Values knockout = around("specificity", "specificity", 1);
  knockout["intervention"] = "knockout";
  knockout.merge(elsewhere);
  add(&Run::transfer, knockout);
  EXPECT_EQ(claim().worst_control()->verdict, Verdict::NotMet);
}

TEST_F(Judging, MakesNoClaimWhereTheModelCannotDoTheTask) {
  test("patching", 0.9, {{"capable", "no"}, {"clean_low", "-1"}});
  EXPECT_EQ(claim().conclusion, Conclusion::NoClaim);
  EXPECT_EQ(claim().tests[0].as_share, Verdict::Inconclusive);
  EXPECT_THAT(task().caveats, ElementsAre(HasSubstr("cannot do this task")));
}

TEST_F(Judging, SaysWhatTheEmptyCircuitKeepsAndWhichRowsAreNotHeldOut) {
  test("patching", 0.9, {{"empty_keeps", "0.1"}});
  EXPECT_THAT(task().caveats, IsEmpty());
  test("zero", 0.9, {{"empty_keeps", "0.62"}, {"shared_rows", "12"}});
  EXPECT_THAT(task().caveats,
              ElementsAre(AllOf(HasSubstr("zero"), HasSubstr("62%")), HasSubstr("12 of the 64")));
  EXPECT_THAT(claim().flags, ElementsAre(Flag::SharedRows));
}

TEST_F(Judging, SaysWhenKeptRowsHideAFailureOrThereIsNothingToRecover) {
  test("patching", 0.9, {{"incorrect", "64"}, {"verdict", "inconclusive"}});
  EXPECT_EQ(claim().conclusion, Conclusion::Inconclusive);
  EXPECT_THAT(task().caveats,
              ElementsAre(HasSubstr("50% of the drawn rows"), HasSubstr("not clear of zero")));
}

TEST_F(Judging, PassesOnWhyThereIsNoScore) {
  add(&Run::summary, {{"status", "failed: overflow"}});
  EXPECT_EQ(claim().conclusion, Conclusion::NoScore);
  EXPECT_THAT(task().caveats, ElementsAre("1 of 1 tests: failed: overflow."));
}

TEST_F(Judging, FeaturesTheLeastSizeThatMeetsButNeverTheWholeGraph) {
  test("patching", 1, {{"size", "100%"}});
  test("patching", 0.2, {{"size", "50%"}});
  test("patching", 0.4, {{"size", "100"}});
  EXPECT_EQ(claim().row()["size"], "100");
  test("patching", 0.99, {{"size", "20%"}});
  test("patching", 0.8, {{"size", "5%"}});
  EXPECT_EQ(claim().row()["size"], "5%");
  test("patching", 0.7, {{"size", "smallest"}, {"count", "900"}});
  EXPECT_EQ(claim().row()["size"], "smallest");
  EXPECT_EQ(claim().conclusion, Conclusion::Inconclusive);
}

TEST_F(Judging, DoesNotPoolTheSmallestCircuitsOfDifferentTests) {
  test("knockout", 0.9, {{"size", "smallest"}, {"count", "3"}});
  test("patching", 0.7, {{"size", "smallest"}, {"count", "900"}});
  test("zero", 0.9, {{"size", "smallest"}, {"count", "500"}});
  EXPECT_EQ(task().series.at(0).claims.size(), 3);
  EXPECT_EQ(claim().row()["intervention"], "patching");
  EXPECT_THAT(claim().open, ElementsAre("necessity", "specificity"));
}

TEST_F(Judging, SaysWhereTheThresholdCameFrom) {
  EXPECT_THAT(threshold_history(run()), HasSubstr("stated before the first run"));
  EXPECT_FALSE(is_threshold_suspect(run()));
  run().first_was_default = true;
  EXPECT_THAT(threshold_history(run()), HasSubstr("is the default"));
  run().threshold = 0.5;
  EXPECT_THAT(threshold_history(run()), AllOf(HasSubstr("0.5, was changed"), HasSubstr("the default, 0.7")));
  EXPECT_TRUE(is_threshold_suspect(run()));
}

TEST_F(Judging, RanksMethodsOnlyAgainstThoseOfTheSameSizes) {
  const auto curve = [&](const char* circuit, const char* dataset, const char* cmd, const char* last = "2%") {
    for (const char* size : {"1%", last})
      test("patching", 0.5, {{"circuit", circuit}, {"dataset", dataset}, {"size", size}});
    add(&Run::curves, {{"circuit", circuit}, {"dataset", dataset}, {"cmd", cmd}});
  };
  curve("a", "d", "0.3");
  curve("b", "d", "0.1");
  curve("c", "d", "0.0", "50%");
  curve("a", "e", "0.2");
  curve("b", "e", "0.2");
  add(&Run::differences, {{"circuit_a", "a"},
                          {"ranking_a", "absolute"},
                          {"circuit_b", "b"},
                          {"ranking_b", "absolute"},
                          {"measure", "cmd"},
                          {"better", "b"}});
  const std::vector<Standing> standings = leagues().at(0).standings;
  ASSERT_EQ(standings.size(), 2);
  EXPECT_EQ(standings[0].method, "b");
  EXPECT_THAT(standings[0].ranks, ElementsAre(1, 1.5));
  EXPECT_EQ(standings[1].mean_rank, 1.75);
  EXPECT_EQ(standings[0].won, 1);
  EXPECT_EQ(standings[1].lost, 1);
}

TEST(Words, KeepUsersTextAsText) {
  EXPECT_EQ(escape_markup("<a href='x'>&\"\n\x01\xff"), "&#60;a href=&#39;x&#39;&#62;&#38;&#34;  \uFFFD");
  EXPECT_EQ(escape_markdown("![a](b) | <i> `c` *d* _e_ $f$\n# g"),
            R"(!\[a\](b) \| \<i\> \`c\` \*d\* \_e\_ \$f\$ \# g)");
  EXPECT_EQ(escape_markdown("see http://www.a.org"), R"(see http\://www\.a.org)");
  EXPECT_EQ(escape_markdown("    1. x"), R"(1\. x)");
  EXPECT_EQ(escape_markdown("logit_diff: 0.5, eap-ig"), "logit_diff: 0.5, eap-ig");
  EXPECT_EQ(shortened("éééééééééé-9000", 9), "ééé…-9000");
}

TEST(Words, PrintNumbers) {
  EXPECT_EQ(with_interval({-0.0001, -0.25, std::numeric_limits<double>::infinity()}), "0.000 (−0.250 to ∞)");
  EXPECT_EQ(counted(1234567.4, "edge"), "1,234,567 edges");
  EXPECT_EQ(counted(1, "seed"), "1 seed");
}

}  // namespace
}  // namespace circuitsweep::page
