#include "run/runner.h"

#include <gmock/gmock.h>

#include "run/prepare.h"
#include "support/pair_lines.h"
#include "support/support.h"
#include "support/tiny.h"

namespace circuitsweep {
namespace {

namespace fs = std::filesystem;

class Rounds : public ::testing::Test {
 protected:
  Rounds() {
    fs::copy(testing::tiny_folder("gpt2"), folder_.path() / "gpt2");
    folder_.write("pairs.jsonl", testing::as_json_lines(testing::random_pairs({.count = 140})));
    const fs::path file = folder_.write("job.yaml", R"(
models: gpt2
datasets: pairs.jsonl
circuits: [eap, random]
rankings: [absolute, signed]
interventions: [patching, mean]
examples: all
)");
    plan_ = prepare(group_, file, [&] { return read_job(file); }, MissingWeights::Fetch);
  }

  fs::path path(const char* name) const { return folder_.path() / name; }

  Work work(const fs::path& out, const RoundLimits& limits) const {
    return {plan_, find_backlog(plan_, Results(plan_, out), std::vector(plan_.cells.size(), true)), limits};
  }

  Progress run(const Work& work, const fs::path& out) {
    MpiCollective collective(group_);
    fs::create_directories(StorePaths(out).progress);
    Progress progress;
    EXPECT_TRUE(run_work(plan_, work, {group_, collective}, out, progress));
    return progress;
  }

  std::vector<std::vector<double>> values(const fs::path& out) const {
    Results results(plan_, out);
    std::vector<std::vector<double>> all(plan_.trials.size());
    for (int trial = 0; trial < plan_.trials.size(); ++trial) all[trial] = results.measured(trial, 0).values;
    return all;
  }

 private:
  testing::TemporaryFolder folder_;
  Group group_;
  Plan plan_;
};

TEST_F(Rounds, HaveNoEffectOnResults) {
  const Work whole = work(path("whole"), {});
  const Work cut = work(path("cut"), {.round_units = 1});
  ASSERT_EQ(whole.rounds().size(), 1);
  ASSERT_EQ(cut.rounds().size(), 4);  // a batch each, so that scores and means span rounds
  const Progress progress = run(cut, path("cut"));
  EXPECT_EQ(progress.units_done, run(whole, path("whole")).units);
  EXPECT_EQ(values(path("cut")), values(path("whole")));
  EXPECT_TRUE(fs::is_empty(StorePaths(path("cut")).parts));
}

TEST_F(Rounds, GiveTheSameResultsWhereEachRankMakesItsOwnMeans) {
  const Work own = work(path("own"), {.ranks = 2, .round_bytes = 1});
  for (const Round& round : own.rounds()) EXPECT_FALSE(round.sums.contains({Sum::Kind::Means, 0}));
  EXPECT_THAT(run(own, path("own")).failures, ::testing::IsEmpty());
  run(work(path("shared"), {}), path("shared"));
  EXPECT_EQ(values(path("own")), values(path("shared")));
}

TEST_F(Rounds, ResumeFromTheirUnitsShares) {
  run(work(path("whole"), {}), path("whole"));
  const Work all = work(path("out"), {});
  const StorePaths store(path("out"));
  fs::create_directories(store.root);
  fs::create_symlink("nowhere", store.values);  // every unit is stored, but no batch
  EXPECT_THROW(run(all, path("out")), GroupError);

  fs::remove(store.values);
  fs::remove_all(path("gpt2"));  // so that nothing can be computed
  EXPECT_THAT(run(work(path("out"), {}), path("out")).failures, ::testing::IsEmpty());
  EXPECT_EQ(values(path("out")), values(path("whole")));
}

TEST_F(Rounds, DoNotUseWeightsThatChangedAfterTheyWereHashed) {
  fs::last_write_time(path("gpt2") / "model.safetensors",
                      fs::file_time_type::clock::now() + std::chrono::hours(1));
  const Failures failures = run(work(path("out"), {}), path("out")).failures;
  ASSERT_FALSE(failures.empty());
  EXPECT_EQ(failures.begin()->second, "the model did not load: its files changed during the run");
  EXPECT_FALSE(fs::exists(StorePaths(path("out")).values));
}

}  // namespace
}  // namespace circuitsweep
