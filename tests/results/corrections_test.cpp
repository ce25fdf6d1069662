// A folder whose cells were computed before a correction. Its values are made up, so that no engine runs.

#include "plan/planning.h"
#include "results/cell_records.h"

namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class UncorrectedFolder : public Planning {
 protected:
  Plan plan_with(const Settings& settings) const {
    return plan_of(
        R"({models: gpt2, datasets: {name: p, path: pairs.jsonl}, circuits: {name: c, method: eap-ig},
                       sizes: 5, examples: {discover: 20, evaluate: 20}})",
        settings);
  }

  void store_uncorrected(const Settings& settings, Corrections earlier = {}) const {
    const Plan plan = make_plan(plan_with(settings).inputs, {}, std::move(earlier));
    record_cells(plan, out);
    for (const Trial& trial : plan.trials)
      write_record(StorePaths(out).values / trial.key, {.words = {trial.key}});
  }

  // What the check logs, and then why it refuses.
  std::string check(const Settings& settings) const {
    const Plan plan = plan_with(settings);
    ::testing::internal::CaptureStderr();
    const std::string refusal = input_error([&] { check_stored_cells(plan, Results(plan, out), out); });
    return ::testing::internal::GetCapturedStderr() + refusal;
  }

  std::filesystem::path out = path("out");

 private:
  FolderLock lock_{out};
};

TEST_F(UncorrectedFolder, HasOnlyItsCellsWithMeansComputedAnewAndOnlyOnce) {
  const Settings job{"interventions=[patching, mean]"};
  store_uncorrected(job);
  EXPECT_THAT(check(job), AllOf(HasSubstr("the rows that they ablate: 1"), HasSubstr("intervention=mean"),
                                Not(HasSubstr("intervention=patching")), Not(HasSubstr("identical pairs")),
                                HasSubstr("no error")));
  record_cells(plan_with(job), out);
  EXPECT_EQ(check(job), "no error");
}

TEST_F(UncorrectedFolder, StillRefusesOtherInputs) {
  store_uncorrected({"interventions=mean"});
  EXPECT_THAT(check({"interventions=mean", "circuits.steps=2"}), HasSubstr("choose another --out"));
  EXPECT_THAT(check({"interventions=mean", "datasets.mean_over=corrupted"}),
              HasSubstr("choose another --out"));
}

TEST_F(UncorrectedFolder, HasSplitDuplicatesDrawnAgain) {
  const std::string pairs = as_json_lines(random_pairs({.count = 30}));
  write("pairs.jsonl", pairs + pairs + pairs);
  store_uncorrected({});
  EXPECT_THAT(check({}), AllOf(HasSubstr("identical pairs were split"), HasSubstr("no error")));
}

TEST_F(UncorrectedFolder, HasExactScoresUnderKlComputedAnewButNoOtherKl) {
  const Settings job{"datasets.metric=kl", "circuits=[exact, eap-ig]"};
  store_uncorrected(job);
  EXPECT_THAT(check(job),
              AllOf(HasSubstr("errors of `kl`: 1"), HasSubstr("circuit=exact"), HasSubstr("no error")));
}

TEST_F(UncorrectedFolder, HasOnlyTheCellsOfTheFirstFitComputedAnew) {
  const Settings job{"circuits=[fit, mattr]", "interventions=mean"};
  store_uncorrected(job, first_corrections(kUnrecordedCorrectionCount));
  EXPECT_THAT(check(job), AllOf(HasSubstr("`fit` trains in another way now: 1"), Not(HasSubstr("mattr")),
                                Not(HasSubstr("their means")), HasSubstr("no error")));
}

}  // namespace
}  // namespace circuitsweep::testing
