#include <format>
#include <ranges>

#include "base/text.h"
#include "cli/program.h"

// The commands that look at a job or a folder, and compute nothing.
namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;

class Looking : public Program {
 protected:
  Looking() {
    write("job.yaml", R"(
models: [gpt2, llama]
datasets: pairs.jsonl
circuits: [eap-ig, random]
levels: [edge, node]
sizes: [5, 50%]
seeds: [0, 1]
examples: {discover: 8, evaluate: 8})");
  }

  // The lines that a command prints, with each run of spaces made one space.
  Words printed(const Words& arguments) {
    const Outcome outcome = call(arguments);
    EXPECT_THAT(outcome, Exits(0, ""));
    std::string text = outcome.out;
    while (text.contains("  ")) text = replace_all(text, "  ", " ");
    Words lines;
    for (const auto line : std::views::split(trim(text), '\n'))
      lines.emplace_back(trim(std::string_view(line)));
    return lines;
  }
};

TEST_F(Looking, PlanCountsTheCellsAndUnitsThatARunThenHas) {
  const Words plan{"plan", "job.yaml", "--out", "out"};
  // Each model and seed has one block to attribute on, and one batch of 12 trials.
  EXPECT_EQ(printed(plan).at(0), "cells 32: 0 done, 32 left, in 8 units of work");
  EXPECT_FALSE(fs::exists(path("out")));
  ASSERT_THAT(run("out", {"--set", "seeds=0"}), Exits(0, "4 of 4 units"));
  EXPECT_EQ(printed(plan).at(0), "cells 32: 16 done, 16 left, in 4 units of work");
  ASSERT_THAT(run("out"), Exits(0, "4 of 4 units"));
  EXPECT_EQ(printed(plan).at(0), "cells 32: 32 done, 0 left, in 0 units of work");
}

TEST_F(Looking, StatusDescribesTheLastRun) {
  EXPECT_THAT(call({"status", "gpt2"}), Exits(2, "no sweep"));
  ASSERT_THAT(run("out", {"--set", "models=gpt2", "--set", "seeds=0"}), Exits(0, ""));
  ASSERT_THAT(run("out"), Exits(0, ""));
  const Words lines = printed({"status", "out"});
  EXPECT_THAT(lines.at(0), ::testing::StartsWith("state complete; last heard from "));
  EXPECT_EQ(lines.at(1), "cells 32, of which 8 were stored before this run");
  EXPECT_EQ(lines.at(2), "progress 100%, 6 of 6 units");
}

TEST_F(Looking, FetchNamesEachModelsFolderAndChecksItsWeights) {
  EXPECT_THAT(printed({"fetch", "job.yaml"}),
              ::testing::ElementsAre("gpt2 " + path("gpt2").string(), "llama " + path("llama").string()));
  fs::resize_file(path("gpt2/model.safetensors"), 1000);
  EXPECT_THAT(call({"fetch", "job.yaml"}), Exits(2, "model.safetensors"));
}

TEST_F(Looking, TokensShowsEachFieldOfTheFirstRows) {
  Words expected;
  for (const int row : {0, 1}) {
    const Pair& pair = pairs()[row];
    expected.append_range(Words{std::format("gpt2 pairs pairs.jsonl, line {}", row + 1),
                                "clean " + join(pair.clean, " "), "corrupted " + join(pair.corrupted, " "),
                                "correct " + join(pair.correct, " "),
                                "incorrect " + join(pair.incorrect, " "), "group " + quote(pair.group)});
  }
  EXPECT_EQ(printed({"tokens", "job.yaml", "--rows", "2", "--set", "models=gpt2"}), expected);
}

TEST_F(Looking, ExportWritesTheCircuitThatACellEvaluated) {
  ASSERT_THAT(run("out", {"--set", "models=gpt2"}), Exits(0, ""));
  EXPECT_THAT(call({"export", "out", "circuit=random"}), Exits(2, "more than one"));
  EXPECT_THAT(call({"export", "out", "size=6"}), Exits(2, "the values are 5, 50%"));
  EXPECT_THAT(call({"export", "out", "size"}), Exits(2, "is not KEY=VALUE"));
  ASSERT_THAT(
      call({"export", "out", "circuit=random", "level=node", "size=5", "seed=1", "--out", "chosen.json"}),
      Exits(0, ""));

  ASSERT_THAT(
      run("again", {"--set", "models=gpt2", "--set", "seeds=1", "--set", "circuits={file: chosen.json}"}),
      Exits(0, ""));
  const CsvRow cell = rows("again/sweep.csv").at(0);
  EXPECT_EQ(cell.at("nodes"), "5");
  const CsvRow wanted{
      {"circuit", "random"}, {"level", "node"}, {"size", "5"}, {"seed", "1"}, {"raw", cell.at("raw")}};
  EXPECT_THAT(rows("out/sweep.csv"), ::testing::Contains(::testing::IsSupersetOf(wanted)));
}

TEST_F(Looking, CacheListsItsFilesAndPrunesToALimit) {
  ASSERT_THAT(run("out", {"--set", "seeds=0", "--set", "cache={path: cache}"}), Exits(0, " 4 computed"));
  const auto cached = [&] {
    std::vector<fs::path> all = files("cache");
    std::erase_if(all, [](const fs::path& file) { return file.extension() != ".h5"; });
    return all;
  };
  const Words lines = printed({"cache", "ls"});
  std::uintmax_t bytes = 0;
  for (const fs::path& file : cached()) {
    EXPECT_THAT(lines, ::testing::Contains(::testing::HasSubstr(file.filename().string())));
    bytes += fs::file_size(file);
  }
  EXPECT_THAT(lines, ::testing::Contains(::testing::EndsWith(" llama")).Times(2));
  EXPECT_THAT(lines.back(), ::testing::StartsWith("4 files, "));

  EXPECT_THAT(call({"cache", "prune", "cache", "--limit", std::to_string(bytes - 1)}),
              Exits(0, "now 3 files"));
  EXPECT_EQ(cached().size(), 3);
  EXPECT_THAT(call({"cache", "prune", "cache", "--limit", "0"}), Exits(0, "now 0 files"));
  EXPECT_EQ(cached().size(), 0);
}

}  // namespace
}  // namespace circuitsweep::testing
