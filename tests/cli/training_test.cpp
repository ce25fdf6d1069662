#include <set>

#include "base/json.h"
#include "cli/program.h"

namespace circuitsweep::testing {
namespace {

class Trainings : public Program {
 protected:
  Trainings() { write_pairs("pairs.jsonl", random_pairs({.count = 8, .max_length = 6, .groups = 1})); }

  // `keys` has the job's models, circuits and sizes.
  void write_job(const std::string& keys) const {
    write("job.yaml", "datasets: pairs.jsonl\nexamples: {discover: 4, evaluate: 4}\n" + keys);
  }

  // The tables, and the stored scores under their names.
  std::string results(const std::string& out) const {
    std::string bytes = tables(out);
    for (const std::filesystem::path& file : files(out + "/store/scores"))
      bytes += file.filename().string() + read(file);
    return bytes;
  }

  std::set<std::string> column(const std::string& table, const std::string& name) const {
    const auto field = [&](const CsvRow& row) { return row.at(name); };
    return {std::from_range, rows(table) | std::views::transform(field)};
  }
};

TEST_F(Trainings, OfTheFirstFitAreLeftOutOfVerifyAndKeptByARun) {
  write_job("models: gpt2\ncircuits: [eap, {method: fit, steps: 2}]\nsizes: 9");
  ASSERT_THAT(run("out"), Exits(0, ""));
  Json manifest = Json::parse(read("out/manifest.json"));
  manifest["versions"].erase("corrections");  // as the releases with that `fit` wrote it
  write("out/manifest.json", manifest.dump());
  const Outcome verified = call({"verify", "out"});
  EXPECT_THAT(verified, Exits(0, "1 cells are from an earlier release's `fit`"));
  EXPECT_THAT(verified, Exits(0, "all 1 cells agree"));
  EXPECT_THAT(run("out"), Exits(0, "earlier/1, because an earlier release wrote them"));
  EXPECT_THAT(call({"verify", "out"}), Exits(0, "all 2 cells agree"));
}

TEST_F(Trainings, GiveTheSameBytesOnAnyRanksAndEveryOutput) {
  write_job(R"(
models: gpt2
circuits:
  - {method: fit, steps: 4, batch: 2, levels: [edge, node], sizes: 25%}
  - {method: mattr, steps: 4, sizes: [25%, 50%]}
  - {method: edge-pruning, steps: 40, batch: 2, sizes: [25%, 50%, 100%]}
  - {method: acdc, tau: 0.1})");
  EXPECT_THAT(call({"plan", "job.yaml"}), Exits(0, "6 trainings"));
  ASSERT_THAT(run("alone"), Exits(0, "tau=0.1"));
  ASSERT_THAT(run("two", {"--ranks", "2"}), Exits(0, ""));
  EXPECT_EQ(results("two"), results("alone"));

  EXPECT_EQ(files("alone/circuits").size(), 6);
  EXPECT_THAT(column("alone/sweep.csv", "status"), ::testing::ElementsAre("ok"));
  EXPECT_THAT(column("alone/curves.csv", "circuit"), ::testing::ElementsAre("edge-pruning", "mattr"));
  EXPECT_THAT(read("alone/report.md"), ::testing::HasSubstr("tau=0.1"));

  // Circuits that are exported and read back have the same values.
  write("pruned.json", call({"export", "alone", "circuit=edge-pruning", "size=50%"}).out);
  write("acdc.json", call({"export", "alone", "circuit=acdc"}).out);
  ASSERT_THAT(run("back", {"--set", "circuits=[{file: pruned.json}, {file: acdc.json}]"}), Exits(0, ""));
  const std::vector<CsvRow> found = rows("alone/sweep.csv");
  EXPECT_EQ(rows("back/sweep.csv").at(0).at("raw"), found.at(5).at("raw"));
  EXPECT_EQ(rows("back/sweep.csv").at(1).at("raw"), found.at(7).at("raw"));
}

TEST_F(Trainings, ResumeFromACheckpointOnOtherRanks) {
  write_job("models: gpt2\ncircuits: {method: mattr, steps: 4, batch: 4}\nsizes: 50%");
  // The deadline has passed, so the training stops after its first step.
  ASSERT_THAT(run("out", {}, {"SLURM_JOB_END_TIME=1"}), Exits(75, "(mattr 25%)"));
  EXPECT_THAT(call({"status", "out"}), Exits(0, "(mattr 25%)"));
  EXPECT_EQ(files("out/store/scores").at(0).extension(), ".checkpoint");
  ASSERT_THAT(run("out", {"--set", "circuits=random"}), Exits(0, ""));  // which must leave it there

  ASSERT_THAT(run("out", {"--ranks", "2"}), Exits(0, "a training of mattr resumes at 25%"));
  EXPECT_EQ(files("out/store/scores").size(), 1);
  ASSERT_THAT(run("whole"), Exits(0, ""));
  EXPECT_EQ(results("out"), results("whole"));
}

// The training that fails would cost the most, so two ranks share it.
TEST_F(Trainings, FailOnlyTheirOwnCells) {
  write_job(R"(
models: [gpt2, llama]
circuits:
  - {name: long, method: mattr, steps: 1000, batch: 4, models: gpt2}
  - {name: short, method: mattr, steps: 2, batch: 4, models: llama}
sizes: 9)");
  spoil_weights("gpt2");
  EXPECT_THAT(run("alone"), Exits(1, "1 of 2 cells failed"));
  EXPECT_THAT(run("team", {"--ranks", "2"}), Exits(1, "1 of 2 cells failed"));
  EXPECT_EQ(results("team"), results("alone"));
  EXPECT_EQ(rows("team/sweep.csv").at(1).at("status"), "ok");
}

}  // namespace
}  // namespace circuitsweep::testing
