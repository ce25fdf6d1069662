#include "page/claims.h"

#include <gmock/gmock.h>

#include "page/ranking.h"

namespace circuitsweep::page {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Estimate around(double value) { return {value, value - 0.05, value + 0.05}; }

// A run with the threshold 0.7, whose tables are filled a row at a time.
class Judging : public ::testing::Test {
 protected:
  using Run = page::Run;  // GoogleTest has a private member of this name

  Judging() {
    run().threshold = run().first_threshold = 0.7;
    run().graphs["m"] = {12, 12, false};
  }

  Run& run() { return runs_.front(); }

  // The result is valid until the next row is added to its table.
  template <class T>
  T& add(std::string_view intervention = "patching") {
    T& row = run().rows<T>().emplace_back();
    static_cast<SeriesLabels&>(row) = {"m", "d", "c", Level::Edge, Ranking::Absolute};
    row.intervention = value_in(kInterventions, intervention).value();
    if constexpr (requires { row.size; }) row.size = "1%";
    if constexpr (requires { row.run; }) row.run = &run();
    return row;
  }

  // Adds a row of summary.csv whose ratio equals its score.
  Row& test(std::string_view intervention, double score, const std::string& size = "1%") {
    Row& row = add<Row>(intervention);
    row.size = size;
    row.status = kOkStatus;
    row.capable = true;
    row.examples = row.distinct_pairs = 64;
    row.shared_rows = 0;
    row.clean = around(3);
    row.score = row.ratio = around(score);
    row.verdict = score > 0.75 ? Verdict::Met : score < 0.65 ? Verdict::NotMet : Verdict::Inconclusive;
    return row;
  }

  Experiment experiment() { return judge_experiments(runs_).at(0); }
  Claim claim() { return experiment().series.at(0).featured(); }
  std::vector<MethodRanking> rankings() const { return rank_methods(runs_); }

 private:
  Runs runs_ = Runs(1);
};

TEST_F(Judging, IsSufficientOnlyWhereEveryCircuitOnlyPassIsMet) {
  test("patching", 0.9);
  EXPECT_EQ(claim().conclusion, Conclusion::Sufficient);
  EXPECT_THAT(claim().flags, IsEmpty());
  EXPECT_THAT(claim().untested, ElementsAre(Property::Necessity, Property::Specificity));
  test("mean-positional", 0.7);
  EXPECT_EQ(claim().conclusion, Conclusion::DependsOnTest);
}

TEST_F(Judging, FlagsPatchingInThatDisagreesWithTheCircuitOnlyPass) {
  test("restore", 1.01);
  test("patching", 0.09);
  EXPECT_EQ(claim().conclusion, Conclusion::NotSufficient);
  EXPECT_EQ(claim().tests.front().row->verdict, Verdict::NotMet);
  EXPECT_EQ(claim().tests.back().row->verdict, Verdict::Met);
  EXPECT_THAT(claim().flags, ElementsAre(Flag::TestsDisagree, Flag::NoBaseline));
}

TEST_F(Judging, NeverLetsPatchingInStandWithoutBeatingABaseline) {
  test("restore", 1);
  EXPECT_EQ(claim().conclusion, Conclusion::Open);
  EXPECT_THAT(claim().untested,
              ElementsAre(Property::Sufficiency, Property::Necessity, Property::Specificity));
  auto& random = add<BaselineRow>("restore");
  random.gap.low = -0.1;
  random.random_mean = 0.5;
  EXPECT_EQ(claim().conclusion, Conclusion::Open);
  EXPECT_THAT(claim().flags, ElementsAre(Flag::LikeRandom));
  random.gap.low = 0.1;
  random.random_mean = 0.8;
  EXPECT_EQ(claim().conclusion, Conclusion::Open);
  random.random_mean = 0.5;
  EXPECT_EQ(claim().conclusion, Conclusion::PatchesIn);
  EXPECT_THAT(claim().flags, IsEmpty());
}

TEST_F(Judging, JudgesACircuitOnlyPassAsAScoreAndAsARatio) {
  test("patching", 0.8).ratio = around(0.6);
  EXPECT_EQ(claim().tests[0].as_score, ThresholdSide::Above);
  EXPECT_EQ(claim().tests[0].as_ratio, ThresholdSide::Below);
  EXPECT_THAT(claim().flags, ElementsAre(Flag::RatioDisagrees));
}

TEST_F(Judging, JudgesAKnockoutByWhatIsLostWhateverTheCriterion) {
  run().criterion = Criterion::Ratio;
  test("knockout", 0.7).ratio = around(0.3);
  EXPECT_EQ(claim().row().criterion(), Criterion::Score);
  EXPECT_EQ(claim().tests.at(0).row->verdict, Verdict::Inconclusive);  // by its ratio, it would be NotMet
  EXPECT_EQ(claim().tests.at(0).as_ratio, ThresholdSide::None);
  EXPECT_THAT(experiment().caveats, IsEmpty());  // its score's interval explains why it is inconclusive
  EXPECT_EQ(claim().conclusion, Conclusion::Open);
  EXPECT_THAT(claim().untested, ElementsAre(Property::Sufficiency, Property::Specificity));
}

TEST_F(Judging, ClosesSpecificityOnlyWithAControlTask) {
  test("patching", 0.9);
  test("knockout", 0.9);
  const auto carry = [&](const char* intervention, double specificity, TransferRow::Role role) {
    auto& row = add<TransferRow>(intervention);
    row.found_model = "m";
    row.found_dataset = "d";
    row.dataset = "e";
    row.role = role;
    row.specificity = around(specificity);
  };
  carry("patching", 9, TransferRow::Role::Task);
  EXPECT_THAT(claim().untested, ElementsAre(Property::Specificity));
  carry("patching", 9, TransferRow::Role::Control);
  EXPECT_THAT(claim().untested, IsEmpty());
  EXPECT_EQ(claim().worst_control()->ruling.verdict, Verdict::Met);
  carry("knockout", 1, TransferRow::Role::Control);
  EXPECT_EQ(claim().worst_control()->ruling.verdict, Verdict::NotMet);

  Row& control = test("patching", 0.1);
  control.dataset = "e";
  control.capable = false;
  EXPECT_EQ(claim().worst_control()->ruling.verdict, Verdict::NoClaim);
  EXPECT_THAT(claim().untested, ElementsAre(Property::Specificity));
}

TEST_F(Judging, MakesNoClaimWhereTheModelCannotDoTheTask) {
  Row& row = test("patching", 0.9);
  row.capable = false;
  row.verdict = Verdict::NoClaim;
  row.clean.low = -1;
  EXPECT_EQ(claim().conclusion, Conclusion::NoClaim);
  EXPECT_EQ(claim().tests[0].as_ratio, ThresholdSide::None);
  EXPECT_THAT(experiment().caveats, ElementsAre(HasSubstr("cannot do this task")));
}

TEST_F(Judging, SaysWhatTheEmptyCircuitKeepsAndWhichRowsAreNotHeldOut) {
  test("patching", 0.9).empty_keeps = 0.1;
  EXPECT_THAT(experiment().caveats, IsEmpty());
  Row& row = test("zero", 0.9);
  row.empty_keeps = 0.62;
  row.shared_rows = 12;
  EXPECT_THAT(experiment().caveats,
              ElementsAre(AllOf(HasSubstr("zero"), HasSubstr("62%")), HasSubstr("12 of the 64")));
  EXPECT_THAT(claim().flags, ElementsAre(Flag::SharedRows));
}

TEST_F(Judging, SaysWhenKeptRowsHideAFailureOrThereIsNothingToRecover) {
  Row& row = test("patching", 0.9);
  row.incorrect = 64;
  row.verdict = Verdict::Inconclusive;
  row.note = kUnclearDenominator;
  EXPECT_EQ(claim().conclusion, Conclusion::Inconclusive);
  EXPECT_THAT(experiment().caveats,
              ElementsAre(HasSubstr("50% of the drawn rows"), HasSubstr("not clear of zero")));
}

TEST_F(Judging, PassesOnWhyThereIsNoScore) {
  add<Row>().status = "failed: overflow";
  EXPECT_EQ(claim().conclusion, Conclusion::NoScore);
  EXPECT_THAT(experiment().caveats, ElementsAre("1 of 1 tests: failed: overflow."));
}

TEST_F(Judging, FeaturesTheLeastSizeThatMeetsButNeverTheWholeGraph) {
  test("patching", 1, "100%");
  test("patching", 0.2, "50%");
  test("patching", 0.4, "100");
  EXPECT_EQ(claim().row().size, "100");
  test("patching", 0.99, "20%");
  test("patching", 0.8, "5%");
  EXPECT_EQ(claim().row().size, "5%");
  test("patching", 0.7, "smallest").count = 900;
  EXPECT_EQ(claim().row().size, "smallest");
  EXPECT_EQ(claim().conclusion, Conclusion::Inconclusive);
}

TEST_F(Judging, DoesNotPoolTheSmallestCircuitsOfDifferentTests) {
  test("knockout", 0.9, "smallest").count = 3;
  test("patching", 0.7, "smallest").count = 900;
  test("zero", 0.9, "smallest").count = 500;
  EXPECT_EQ(experiment().series.at(0).claims.size(), 3);
  EXPECT_EQ(field_text(claim().row().intervention), "patching");
  EXPECT_THAT(claim().untested, ElementsAre(Property::Necessity, Property::Specificity));
}

TEST_F(Judging, SaysWhereTheThresholdCameFrom) {
  EXPECT_THAT(threshold_history(run()), HasSubstr("stated before the first run"));
  EXPECT_FALSE(is_threshold_suspect(run()));
  run().first_was_default = true;
  EXPECT_THAT(threshold_history(run()), HasSubstr("is the default"));
  run().threshold = 0.0001;
  EXPECT_THAT(threshold_history(run()),
              AllOf(HasSubstr("0.0001, was changed"), HasSubstr("the default, 0.7")));
  EXPECT_TRUE(is_threshold_suspect(run()));
}

TEST_F(Judging, SetsNoCircuitAgainstAnEmptyRandomOne) {
  run().random_methods.insert("r");
  test("patching", 0.9).edges = 300;
  Row& random = test("patching", 0);
  random.circuit = "r";
  random.edges = 40;
  EXPECT_EQ(experiment().series.size(), 2);
  EXPECT_EQ(rankings().size(), 1);
  random.edges = 0;
  EXPECT_EQ(experiment().series.size(), 1);
  EXPECT_THAT(experiment().caveats, ElementsAre(HasSubstr("r is left out at 1%")));
  EXPECT_THAT(rankings(), IsEmpty());

  add<BaselineRow>();
  EXPECT_NE(claim().tests.at(0).random, nullptr);
  run().rows<Row>().front().edges = 0;
  EXPECT_EQ(claim().tests.at(0).random, nullptr);
}

TEST_F(Judging, RanksMethodsOnlyAgainstThoseOfTheSameSizes) {
  const auto curve = [&](const char* circuit, const char* dataset, double cmd, const char* last = "2%") {
    auto& areas = add<CurveRow>();
    areas.circuit = circuit;
    areas.dataset = dataset;
    areas.distance = around(cmd);
    for (const char* size : {"1%", last})
      static_cast<SeriesLabels&>(test("patching", 0.5, size)) = static_cast<const SeriesLabels&>(areas);
  };
  curve("a", "d", 0.3);
  curve("b", "d", 0.1);
  curve("c", "d", 0.0, "50%");
  curve("a", "e", 0.2);
  curve("b", "e", 0.2);
  run().rows<DifferenceRow>().push_back({.model = "m",
                                         .dataset = "d",
                                         .circuit_a = "a",
                                         .ranking_a = Ranking::Absolute,
                                         .circuit_b = "b",
                                         .ranking_b = Ranking::Absolute,
                                         .measure = Measure::Distance,
                                         .better = Winner::B});
  const std::vector<RankedMethod> methods = rankings().at(0).methods;
  ASSERT_EQ(methods.size(), 2);
  EXPECT_EQ(methods[0].name, "b");
  EXPECT_EQ(methods[0].results.at(0).rank, 1);
  EXPECT_EQ(methods[0].results.at(1).rank, 1.5);
  EXPECT_EQ(methods[1].mean_rank, 1.75);
  EXPECT_EQ(methods[0].won, 1);
  EXPECT_EQ(methods[1].lost, 1);
}

}  // namespace
}  // namespace circuitsweep::page
