#include <set>

#include "cli/program.h"

namespace circuitsweep::testing {
namespace {

class Trainings : public Program {
 protected:
  Trainings() {
    write("job.yaml", R"(
models: gpt2
datasets: {name: pairs, path: pairs.jsonl}
circuits:
  - {method: fit, steps: 4, levels: [edge, node]}
  - {method: mattr, steps: 4}
  - {method: edge-pruning, steps: 3, batch: 8, sizes: [0, 25%, 50%, 100%]}
  - {method: acdc, tau: [0.05, 0.1]}
sizes: [25%, 50%]
examples: {discover: 12, evaluate: 12}
)");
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

TEST_F(Trainings, GiveTheSameBytesOnAnyRanksAndEveryOutput) {
  EXPECT_THAT(call({"plan", "job.yaml"}), Exits(0, "7 trainings"));
  ASSERT_THAT(run("alone"), Exits(0, "tau=0.05"));
  ASSERT_THAT(run("three", {"--ranks", "3"}), Exits(0, ""));
  EXPECT_EQ(results("three"), results("alone"));
  EXPECT_THAT(call({"verify", "alone"}), Exits(0, "all 12 cells agree"));

  EXPECT_EQ(files("alone/circuits").size(), 7);
  EXPECT_THAT(column("alone/sweep.csv", "status"), ::testing::ElementsAre("ok"));
  EXPECT_THAT(column("alone/curves.csv", "circuit"), ::testing::ElementsAre("edge-pruning", "fit", "mattr"));
  EXPECT_THAT(read("alone/report.md"), ::testing::HasSubstr("tau=0.1"));

  // A circuit that is exported and read back has the same value.
  for (const CsvRow& row : rows("alone/sweep.csv")) {
    if (row.at("size") != "tau=0.1" && (row.at("circuit") != "edge-pruning" || row.at("size") != "50%"))
      continue;
    const std::string& name = row.at("circuit");
    write(name + ".json", call({"export", "alone", "circuit=" + name, "size=" + row.at("size")}).out);
    ASSERT_THAT(run(name, {"--set", "circuits=[{file: " + name + ".json}, eap]"}), Exits(0, ""));
    EXPECT_EQ(rows(name + "/sweep.csv").at(0).at("raw"), row.at("raw"));
  }
}

TEST_F(Trainings, ResumeFromACheckpointOnOtherRanks) {
  const std::string one = "--set=circuits={method: fit, steps: 8}";
  // The deadline has passed, so the training stops after its first step.
  ASSERT_THAT(run("out", {"--ranks", "3", one}, {"SLURM_JOB_END_TIME=1"}), Exits(75, "(fit "));
  EXPECT_THAT(call({"status", "out"}), Exits(0, "(fit "));
  EXPECT_EQ(files("out/store/scores").at(0).extension(), ".checkpoint");
  ASSERT_THAT(run("out", {"--set", "circuits=random"}), Exits(0, ""));  // which must leave it there

  ASSERT_THAT(run("out", {"--ranks", "2", one}), Exits(0, "a training of fit resumes"));
  EXPECT_EQ(files("out/store/scores").size(), 1);
  ASSERT_THAT(run("whole", {one}), Exits(0, ""));
  EXPECT_EQ(results("out"), results("whole"));
}

TEST_F(Trainings, FailOnlyTheirOwnCells) {
  write("job.yaml", R"({models: [gpt2, llama], datasets: pairs.jsonl, circuits: {method: fit, steps: 4},
                        sizes: 9, examples: {discover: 12, evaluate: 12}})");
  std::string weights = read("gpt2/model.safetensors");
  std::fill(weights.begin() + std::ssize(weights) / 2, weights.end(), '\xff');
  write("gpt2/model.safetensors", weights);
  EXPECT_THAT(run("alone"), Exits(1, "1 of 2 cells failed"));
  EXPECT_THAT(run("teams", {"--ranks", "4"}), Exits(1, "1 of 2 cells failed"));
  EXPECT_EQ(results("teams"), results("alone"));
  EXPECT_EQ(rows("teams/sweep.csv").at(1).at("status"), "ok");
}

}  // namespace
}  // namespace circuitsweep::testing
