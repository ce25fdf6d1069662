#include "run/runner.h"

#include "plan/planning.h"
#include "run/prepare.h"
#include "store/record.h"

namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;

class Rounds : public Planning {
 protected:
  Work work(const fs::path& out, const RoundLimits& limits) const {
    return {plan_, find_backlog(plan_, Results(plan_, out), all_cells(plan_)), limits};
  }

  Progress run(const Work& work, const fs::path& out) {
    fs::create_directories(StorePaths(out).progress);
    Progress progress;
    EXPECT_TRUE(run_work(plan_, work, {group_}, out, progress));
    return progress;
  }

  std::vector<std::vector<double>> values(const fs::path& out) const {
    Results results(plan_, out);
    std::vector<std::vector<double>> all;
    for (const Index<Trial> trial : plan_.trials.indices()) all.push_back(results.measured(trial, 0).values);
    return all;
  }

  const Group& group() const { return group_; }
  const Plan& use_job(const std::string& job) { return plan_ = plan_of(job); }

 private:
  Group group_;
  Plan plan_ = plan_of(R"(
models: gpt2
datasets: pairs.jsonl
circuits: [eap, random]
rankings: [absolute, signed]
interventions: [patching, mean]
examples: all)");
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

TEST_F(Rounds, GiveTheSameResultsWithLocalMeans) {
  const Work local = work(path("local"), {.ranks = 2, .round_bytes = 1});
  for (const Round& round : local.rounds()) EXPECT_FALSE(round.sums.contains(Index<MeanSource>{0}));
  EXPECT_THAT(run(local, path("local")).failures, ::testing::IsEmpty());
  run(work(path("shared"), {}), path("shared"));
  EXPECT_EQ(values(path("local")), values(path("shared")));
}

TEST_F(Rounds, ResumeFromTheirUnitsPartialSums) {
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

TEST_F(Rounds, SkipATrainingThatAnotherShardHasStoredSinceTheyWereCut) {
  const Plan& plan = use_job(
      "{models: gpt2, datasets: pairs.jsonl, circuits: {method: mattr, steps: 2}, sizes: 9, examples: all}");
  const Work all = work(path("out"), {});
  ASSERT_EQ(all.training_rounds().size(), 1);
  const fs::path file = StorePaths(path("out")).scores / plan.scores[{0}].key;
  const StoredRecord theirs{.values = std::vector<std::int64_t>(plan.graph(0).entries(), 1)};
  fs::create_directories(file.parent_path());
  write_record(file, theirs);
  write_record(file.string() + ".checkpoint", {.values = {-1}});  // A training would fail to restore this.

  const Progress progress = run(all, path("out"));
  EXPECT_THAT(progress.failures, ::testing::IsEmpty());
  EXPECT_EQ(progress.units_done, progress.units);
  EXPECT_EQ(read_record(file), theirs);
}

TEST_F(Rounds, DoNotUseWeightsThatChangedAfterTheyWereHashed) {
  fs::last_write_time(path("gpt2") / "model.safetensors",
                      fs::file_time_type::clock::now() + std::chrono::hours(1));
  const Failures failures = run(work(path("out"), {}), path("out")).failures;
  ASSERT_FALSE(failures.empty());
  EXPECT_EQ(failures.begin()->second, "the model did not load: its files changed during the run");
  EXPECT_FALSE(fs::exists(StorePaths(path("out")).values));
}

TEST_F(Rounds, ArePlannedInAFolderWhoseNameIsNotUtf8) {
  const fs::path model = path("caf\xe9/gpt2");
  fs::create_directory(model.parent_path());
  fs::copy(path("gpt2"), model);
  write("caf\xe9/job.yaml", "{models: gpt2, datasets: ../pairs.jsonl, examples: all}");
  const fs::path file = path("caf\xe9/job.yaml");
  const Plan plan = prepare(group(), file, [&] { return read_job(file); }, MissingWeights::Fetch);
  EXPECT_EQ(plan.inputs->models.at(0).location.folder, fs::canonical(model));
}

}  // namespace
}  // namespace circuitsweep::testing
