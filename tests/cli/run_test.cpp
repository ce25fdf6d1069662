#include <algorithm>
#include <numeric>

#include "base/json.h"
#include "circuit/files.h"
#include "circuit/select.h"
#include "circuitsweep/device.h"
#include "cli/program.h"
#include "store/hdf5.h"
#include "support/dense.h"

namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

class Command : public Program {
 protected:
  Command() {
    write("job.yaml", R"(
models: [gpt2, llama]
datasets: {name: pairs, path: pairs.jsonl, metrics: [logit_diff, kl]}
circuits: [eap-ig, random]
levels: [edge, node]
sizes: [5, 50%]
interventions: [patching, mean-positional]
seeds: [0, 1]
examples: {discover: 140, evaluate: 150}
)");
  }
};

TEST_F(Command, GivesTheSameBytesOnAnyRanksAndWithAnyCache) {
  ASSERT_THAT(run("alone"), Exits(0, "95% interval"));
  EXPECT_EQ(rows("alone/sweep.csv").size(), 128);
  EXPECT_EQ(rows("alone/summary.csv").size(), 64);
  EXPECT_EQ(rows("alone/curves.csv").size(), 32 * 3);
  EXPECT_TRUE(files("alone/store/parts").empty());
  ASSERT_THAT(run("cold", {"--ranks", "2", "--set", "cache={path: cache}"}), Exits(0, "ranks: 2"));
  ASSERT_THAT(run("warm", {"--ranks", "3", "--set", "cache={path: cache}"}), Exits(0, " 0 computed"));
  fs::resize_file(files("cache").front(), 5000);
  ASSERT_THAT(run("damaged", {"--set", "cache={path: cache}"}, {"OMP_NUM_THREADS=1"}),
              Exits(0, " 1 computed"));
  for (const char* out : {"cold", "warm", "damaged"}) EXPECT_EQ(tables(out), tables("alone")) << out;
}

TEST_F(Command, SharesNoCacheFileAcrossInstructionSets) {
  if (cpu_arithmetic().starts_with("4 lanes") || !cpu_arithmetic().contains("oneDNN"))
    GTEST_SKIP() << "no instruction set to turn off";
  write("job.yaml",
        "{models: gpt2, datasets: {name: p, path: pairs.jsonl}, examples: {discover: 4, evaluate: 4}, "
        "device: cpu, cache: {path: cache}}");
  ASSERT_THAT(run("cold"), Exits(0, ""));
  EXPECT_THAT(run("same"), Exits(0, " 0 computed"));
  EXPECT_THAT(run("other", {}, {"ONEDNN_MAX_CPU_ISA=SSE41"}), Exits(0, " 2 computed"));
}

TEST_F(Command, TakesMoreRanksThanUnits) {
  write("job.yaml",
        "{models: gpt2, datasets: {name: p, path: pairs.jsonl}, examples: {discover: 4, evaluate: 4}}");
  ASSERT_THAT(run("alone"), Exits(0, "2 of 2 units"));
  ASSERT_THAT(run("crowd", {"--ranks", "5"}), Exits(0, "ranks: 5"));
  EXPECT_EQ(tables("crowd"), tables("alone"));
}

TEST_F(Command, AgreesWithTheDenseModelOverSeveralBlocks) {
  std::vector<Pair> examples(pairs().begin(), pairs().begin() + 140);
  write_pairs("some.jsonl", examples);
  write("job.yaml", R"({models: llama, datasets: {name: p, path: some.jsonl}, circuits: eap, sizes: 60,
                        interventions: [restore, mean], examples: all})");
  ASSERT_THAT(run("out"), Exits(0, ""));
  const DenseModel dense(path("llama"));
  const ModelShape shape{kGraph, dense.architecture().d_model};
  const Scores scores = read_scores(files("out/circuits").at(0), shape, Level::Edge);
  EXPECT_THAT(scores.edges, Pointwise(DoubleNear(1e-4), dense.attribute(examples, {})));

  const std::vector circuits{top(rank(scores, Level::Edge, Ranking::Absolute), 60), Circuit::empty(kGraph)};
  std::vector<double> stored(2 * examples.size());
  Hdf5File(path("out/results.h5"), Hdf5File::Mode::Read).read<double>("cells/raw", stored);
  const std::array interventions{Intervention{Fill::Clean, true}, Intervention{Fill::Mean, false}};
  for (std::size_t cell = 0; cell < 2; ++cell) {
    const auto values =
        dense.evaluate(examples, circuits, interventions[cell], std::array{Metric::LogitDiff});
    CsvRow row = rows("out/sweep.csv").at(cell);
    EXPECT_THAT(std::span(stored).subspan(cell * examples.size(), examples.size()),
                Pointwise(DoubleNear(1e-3), values[0][0]));
    EXPECT_NEAR(std::stod(row["raw"]), mean(values[0][0]), 1e-4);
    EXPECT_NEAR(std::stod(row["empty"]), mean(values[1][0]), 1e-4);
    EXPECT_EQ(std::stoul(row["edges"]), count_edges(circuits[0]));
  }

  ASSERT_THAT(call({"export", "out", "size=60", "--out", "circuit.json"}), Exits(0, ""));
  EXPECT_EQ(read_circuit(path("circuit.json"), shape).edges(), circuits[0].edges());
}

TEST_F(Command, TopsUpSmallGroupsForMeans) {
  const std::span some = std::span(pairs()).first(10);  // five of each group, so all are needed
  write_pairs("some.jsonl", some);
  write("job.yaml", R"({models: gpt2, datasets: {name: p, path: some.jsonl}, circuits: random, sizes: 0,
                        interventions: mean, examples: {evaluate: 6}})");
  ASSERT_THAT(run("out"), Exits(0, ""));
  std::vector<std::int64_t> drawn(6);
  Hdf5File(path("out/results.h5"), Hdf5File::Mode::Read).read<std::int64_t>("baselines/row", drawn);
  std::vector<Pair> evaluated(drawn.size());
  std::ranges::transform(drawn, evaluated.begin(), [&](std::int64_t row) { return some[row]; });
  const auto values = DenseModel(path("gpt2"))
                          .evaluate(evaluated, std::array{Circuit::empty(kGraph)}, {Fill::Mean, false},
                                    std::array{Metric::LogitDiff}, {.population = some});
  EXPECT_NEAR(std::stod(rows("out/sweep.csv").at(0).at("raw")), mean(values[0][0]), 1e-4);
}

TEST_F(Command, ComputesEqualCellsOnce) {
  write_pairs("some.jsonl", std::span(pairs()).first(8));
  write("job.yaml",
        R"({models: [gpt2, {name: twin, path: gpt2}], datasets: {name: p, path: some.jsonl}, seeds: [0, 1, 2],
                        circuits: [eap-ig, {name: again, method: eap-ig}], examples: all})");
  ASSERT_THAT(run("out"), Exits(0, "2 of 2 units"));
  EXPECT_EQ(rows("out/sweep.csv").size(), 120);
}

TEST_F(Command, ReportsFindingsWithExitZero) {
  std::vector<Pair> examples(pairs().begin(), pairs().begin() + 6);
  write_pairs("some.jsonl", examples);
  write(
      "job.yaml",
      R"({models: gpt2, datasets: {name: p, path: some.jsonl, metric: kl}, circuits: eap, sizes: 5, examples: all})");
  EXPECT_THAT(run("kl"), Exits(0, "no circuit: eap has no signal under kl (use eap-ig)"));

  // The same pairs the other way round cancel the mean difference between the full and the empty circuit.
  for (Pair pair : std::span(pairs()).first(6)) {
    std::swap(pair.clean, pair.corrupted);
    examples.push_back(pair);
  }
  write_pairs("some.jsonl", examples);
  EXPECT_THAT(run("flat", {"--set", "datasets={name: p, path: some.jsonl}"}), Exits(0, "no score"));
  EXPECT_EQ(rows("flat/sweep.csv").at(0).at("score"), "");
}

TEST_F(Command, FinishesTheOtherCellsWhenAModelGivesNan) {
  ASSERT_THAT(run("sound", {"--set", "models=llama"}), Exits(0, ""));
  spoil_weights("gpt2");
  EXPECT_THAT(run("alone"), Exits(1, "failed"));
  EXPECT_THAT(run("two", {"--ranks", "2"}), Exits(1, "failed"));
  EXPECT_EQ(tables("two"), tables("alone"));
  std::vector<CsvRow> sound;
  for (const CsvRow& row : rows("alone/sweep.csv")) {
    if (row.at("model") == "llama") {
      sound.push_back(row);
    } else {
      EXPECT_THAT(row.at("status"), ::testing::StartsWith("failed: "));
      EXPECT_EQ(row.at("score"), "");
    }
  }
  EXPECT_EQ(sound, rows("sound/sweep.csv"));
  EXPECT_THAT(run("alone"), Exits(1, "failed"));
  EXPECT_THAT(call({"status", "alone"}), Exits(0, "cells failed"));
}

TEST_F(Command, KeepsNamesAsText) {
  write("job.yaml",
        R"({models: {name: "=1+1", path: gpt2}, datasets: {name: "../../a,\"b", path: pairs.jsonl},
                        sizes: 5, examples: {discover: 4, evaluate: 4}})");
  ASSERT_THAT(run("out"), Exits(0, ""));
  EXPECT_THAT(read("out/sweep.csv"), HasSubstr("\n'=1+1,\"../../a,\"\"b\",eap-ig,"));
  ASSERT_EQ(files("out/circuits").size(), 1);
  EXPECT_EQ(files("out/circuits")[0].parent_path(), path("out/circuits"));
}

TEST_F(Command, RefusesBadInputOnceAndBeforeAnyWork) {
  const Outcome typo = run("out", {"--ranks", "3", "--set", "seedz=1"});
  EXPECT_THAT(typo, Exits(2, "seeds"));
  EXPECT_EQ(std::ranges::count(typo.err, '\n'), 1) << typo.err;

  write("bad.jsonl",
        R"({"clean": [1, 2, 900], "corrupted": [1, 3, 4], "correct_idx": 5, "incorrect_idx": 6})");
  write("circuit.json", R"({"nodes": ["a9.h9"]})");
  write("placed.json", R"({"nodes": ["a1.h1@S2"]})");
  for (const auto& [setting, cause] :
       std::map<std::string, std::string>{{"datasets={name: p, path: absent.csv}", "absent.csv"},
                                          {"datasets={name: p, path: bad.jsonl}", "900"},
                                          {"circuits={name: c, file: circuit.json, models: gpt2}", "a9.h9"},
                                          {"circuits={name: c, file: placed.json, models: gpt2}", "S2"},
                                          {"sizes=100000", "100000"},
                                          {"examples={evaluate: 5000}", "300"},
                                          {"device=cuda", "CUDA"}}) {
    EXPECT_THAT(run("out", {"--set", setting}), Exits(2, cause)) << setting;
  }
  EXPECT_THAT(run("out", {"--shard", "2/2"}), Exits(2, "I/N"));
  EXPECT_THAT(run("out", {}, {"SLURM_STEP_NUM_TASKS=2"}), Exits(2, "--mpi=pmix"));
  EXPECT_FALSE(fs::exists(path("out")));
  EXPECT_THAT(run("out", {}, {"SLURM_MEM_PER_NODE=10"}), Exits(2, "10485760 bytes"));
}

TEST_F(Command, ComparesAndVerifies) {
  ASSERT_THAT(run("first"), Exits(0, ""));
  ASSERT_THAT(run("second", {"--set", "threshold=0.7", "--set", "cache={path: cache}"}), Exits(0, ""));
  EXPECT_THAT(call({"compare", "first", "second"}), Exits(0, "job/cache"));
  EXPECT_THAT(call({"verify", "second", "--sample", "0.1", "--ranks", "2"}), Exits(0, "all 13 cells agree"));

  std::string table = read("second/sweep.csv");
  const std::string raw = rows("second/sweep.csv").at(0).at("raw");
  write("second/sweep.csv",
        table.replace(table.find(raw), raw.size(), std::to_string(std::stod(raw) + 1e-3)));
  EXPECT_THAT(call({"compare", "first", "second"}), Exits(1, "model=gpt2 dataset=pairs circuit=eap-ig"));
  const Words tolerant{"compare", "first", "second", "--tolerance", "0.01"};
  EXPECT_THAT(call(tolerant), Exits(1, "second/sweep.csv: was edited"));
  Json manifest = Json::parse(read("second/manifest.json"));
  manifest.erase("outputs");
  write("second/manifest.json", manifest.dump());
  EXPECT_THAT(call(tolerant), Exits(0, "agree"));
  EXPECT_THAT(call({"verify", "second"}), Exits(1, "1 cells differ"));

  for (const fs::path& copy : files("first/inputs")) {
    if (copy.filename() == "pairs.jsonl") write_pairs(copy, random_pairs({.count = 300, .seed = 1}));
  }
  EXPECT_THAT(call({"verify", "first", "--sample", "0.01"}), Exits(1, "datasets/pairs/tokens"));
}

}  // namespace
}  // namespace circuitsweep::testing
