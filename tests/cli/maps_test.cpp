// Jobs with patching maps, from the command line to maps.csv and results.h5.

#include <algorithm>
#include <format>
#include <ranges>

#include "base/json.h"
#include "cli/program.h"
#include "store/hdf5.h"
#include "support/dense.h"
#include "tables/csv.h"
#include "tables/rows.h"

namespace circuitsweep::testing {
namespace {

class Maps : public Program {
 protected:
  Maps() {
    write("job.yaml",
          R"({models: [gpt2, llama], datasets: {path: pairs.jsonl, metrics: [logit_diff, kl]}, circuits: [],
                          maps: [residual, values], seeds: [0, 1], examples: {evaluate: 6}})");
  }

  // Writes some.jsonl, whose rows name their second token.
  std::vector<Pair> write_named_pairs(const std::string& name) const {
    std::vector<Pair> some = random_pairs({.count = 5, .max_length = 7});
    std::string lines;
    for (Pair& pair : some) {
      pair.positions = {{name, 2}};
      lines += Json{{"clean", pair.clean},
                    {"corrupted", pair.corrupted},
                    {"correct_idx", pair.correct},
                    {"incorrect_idx", pair.incorrect},
                    {"positions", Json::object({{name, 1}})}}
                   .dump() +
               '\n';
    }
    write("some.jsonl", lines);
    return some;
  }
};

TEST_F(Maps, OfEveryKindAgreeWithTheDenseCheck) {
  const std::vector<Pair> some = write_named_pairs("second");
  const std::string kinds = join(kMaps | std::views::transform(&MapTraits::name), ",");
  ASSERT_THAT(call({"map", "--model", "llama", "--dataset", "some.jsonl", "--maps", kinds, "--out", "out"}),
              Exits(0, "The strongest cells"));
  const std::vector<MapRow> cells = read_rows<MapRow>(path("out"));
  const std::size_t positions =
      std::ranges::max(some, {}, [](const Pair& pair) { return pair.clean.size(); }).clean.size() + 1;
  ASSERT_EQ(cells.size(), 3 * ((3 + 4) * positions + 4UZ * 4));
  EXPECT_EQ(cells[positions - 2].position, MapPosition(-1));
  EXPECT_EQ(cells[positions - 1].position, MapPosition("second"));

  const DenseModel dense(path("llama"));
  const std::array metrics{Metric::LogitDiff};
  const double clean = mean(dense.clean_metrics(some, metrics)[0]);
  const double corrupt = mean(dense.corrupted_metrics(some, metrics)[0]);
  for (const MapRow& cell : cells) {
    const Slice slice{cell.map, cell.layer, cell.head.value_or(0), cell.position.value_or(-1)};
    const double raw = mean(dense.patch_slices(some, {&slice, 1}, metrics)[0][0]);
    EXPECT_NEAR(cell.score.value, (raw - corrupt) / (clean - corrupt), 1e-3)
        << join(label_texts<MapLabels>(cell), " ");
    EXPECT_LE(cell.score.low, cell.score.high);
  }

  const Hdf5File arrays(path("out/results.h5"), Hdf5File::Mode::Read);
  EXPECT_EQ(arrays.read_text("maps/map", 4), "heads-by-position");
  EXPECT_EQ(arrays.shape("maps/4/score"), (Hdf5File::Shape{3, 4, positions}));
  EXPECT_NEAR(arrays.read_row<double>("maps/0/score", 1).back(), cells[2 * positions - 1].score.value, 1e-7);
  EXPECT_NEAR(mean(arrays.read_row<double>("maps/0/raw", positions - 1)), cells[positions - 1].raw, 1e-7);
}

TEST_F(Maps, PatchTheTokensThatTheAnswersShare) {
  write(
      "shared.jsonl",
      R"({"clean": [1, 8, 9], "corrupted": [1, 7, 9], "correct_idx": [[5, 3]], "incorrect_idx": [[5, 4]]})");
  write("written.jsonl",
        R"({"clean": [1, 8, 9, 5], "corrupted": [1, 7, 9, 5], "correct_idx": 3, "incorrect_idx": 4})");
  const auto last_cell = [&](const std::string& name) {
    // One pair cannot show that the two prompts differ.
    EXPECT_THAT(
        call({"map", "--model", "gpt2", "--dataset", name + ".jsonl", "--maps", "mlp", "--out", name}),
        Exits(0, "the scores may be noise"));
    return read_rows<MapRow>(path(name)).back();
  };
  const MapRow shared = last_cell("shared");
  const MapRow written = last_cell("written");
  EXPECT_EQ(shared.position, MapPosition("answer"));
  EXPECT_EQ(written.position, MapPosition(-1));
  EXPECT_NE(shared.score.value, 0);
  EXPECT_NEAR(shared.score.value, written.score.value, 1e-4);
}

TEST_F(Maps, GiveTheSameBytesOnRanksInShardsAndWhenExtended) {
  ASSERT_THAT(run("whole"), Exits(0, ""));
  ASSERT_THAT(run("ranks", {"--ranks", "2"}), Exits(0, ""));
  ASSERT_THAT(run("shards", {"--shard", "1/2"}), Exits(0, "the last one writes the tables"));
  ASSERT_THAT(run("shards", {"--shard", "0/2"}), Exits(0, ""));
  ASSERT_THAT(run("extended", {"--set", "maps=values"}), Exits(0, ""));
  EXPECT_THAT(call({"plan", "job.yaml", "--out", "extended"}), Exits(0, "96 done"));
  ASSERT_THAT(run("extended"), Exits(0, "96 of them stored already"));
  for (const std::string out : {"ranks", "shards", "extended"})
    EXPECT_EQ(tables(out), tables("whole")) << out;
  EXPECT_THAT(call({"verify", "whole", "--sample", "0.1"}), Exits(0, "cells agree"));
  EXPECT_THAT(run("whole", {"--set", "examples.evaluate=7"}), Exits(2, "map=residual layer=0"));
}

TEST_F(Maps, ThatALaterJobLeavesOutAreKeptAndCompared) {
  ASSERT_THAT(run("out", {"--set", "maps=values"}), Exits(0, ""));
  ASSERT_THAT(run("out", {"--set", "maps=keys"}), Exits(0, "`gather --maps` prints all 192"));
  EXPECT_EQ(std::ranges::count(call({"gather", "out", "--maps"}).out, '\n'), 193);
  EXPECT_THAT(call({"compare", "out", "out/earlier/1"}), Exits(1, "192 cells differ"));
  EXPECT_THAT(call({"export", "out"}), Exits(2, "holds no circuit"));
}

TEST_F(Maps, UseOnlyTheRowsThatAreKeptLikeTheCircuitsBesideThem) {
  write("job.yaml",
        R"({models: gpt2, datasets: {path: pairs.jsonl, keep: correct}, circuits: random, sizes: 5,
                        maps: mlp, examples: {evaluate: 20}})");
  ASSERT_THAT(run("out"), Exits(0, ""));
  const CsvRow circuit = rows("out/sweep.csv").at(0);
  EXPECT_NE(circuit.at("n"), "20");
  for (const std::string column : {"n", "clean", "corrupt"})
    EXPECT_EQ(rows("out/maps.csv").at(0).at(column), circuit.at(column));
  EXPECT_THAT(call({"verify", "out"}), Exits(0, "cells agree"));
}

TEST_F(Maps, KeepAPositionsNameAsText) {
  write_named_pairs("-1");
  ASSERT_THAT(call({"map", "--model", "gpt2", "--dataset", "some.jsonl", "--maps", "mlp", "--out", "out"}),
              Exits(0, ""));
  const std::vector<CsvRow> cells = rows("out/maps.csv");
  EXPECT_EQ(cells.end()[-2].at("position"), "-1");
  EXPECT_EQ(cells.back().at("position"), "'-1");
}

TEST_F(Maps, PastTheLimitAreRefusedBeforeTheWeightsAreRead) {
  std::filesystem::create_directory(path("large"));
  write("large/config.json",
        R"({"model_type": "gpt2", "n_layer": 256, "n_head": 256, "n_embd": 512, "vocab_size": 96})");
  EXPECT_THAT(call({"map", "--model", "large", "--dataset", "pairs.jsonl", "--maps", "heads-by-position"}),
              Exits(2, "more than the limit of 500000 cells"));
}

}  // namespace
}  // namespace circuitsweep::testing
