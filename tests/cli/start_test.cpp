#include <regex>
#include <set>
#include <sstream>

#include "base/json.h"
#include "circuit/files.h"
#include "cli/program.h"
#include "job/job.h"

namespace circuitsweep::testing {
namespace {

using ::testing::IsSupersetOf;
using Start = Program;

TEST_F(Start, EveryCommandsHelpHasAnExample) {
  const std::string help = call({"--help"}).out;
  const std::string listed = help.substr(help.find("SUBCOMMANDS"));
  std::istringstream lines(listed.substr(0, listed.find("Examples")));
  int commands = 0;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("  ") || line.starts_with("   ")) continue;
    const std::string name = line.substr(2, line.find(' ', 2) - 2);
    EXPECT_THAT(call({name, "--help"}), Exits(0, "\n  circuitsweep " + name + ' '));
    ++commands;
  }
  EXPECT_GE(commands, 12);
}

TEST_F(Start, InitWritesAJobThatRunsAndOverwritesNone) {
  ASSERT_THAT(call({"init"}), Exits(0, "job.yaml"));
  EXPECT_EQ(read_json(path("job.schema.json"), 1 << 20)["required"], Json({"models", "datasets"}));
  EXPECT_THAT(run("out", {"--set", "models=gpt2", "--set", "datasets=pairs.jsonl"}), Exits(0, "eap-ig"));

  write("job.yaml", std::regex_replace(read("job.yaml"), std::regex(R"(# (- |\w+: (?!\$)))"), "$1"));
  const Job uncommented = read_job(path("job.yaml"));
  EXPECT_EQ(uncommented.circuits.size(), 4U);
  EXPECT_TRUE(uncommented.cache);

  const std::string edited = read("job.yaml");
  EXPECT_THAT(call({"init"}), Exits(2, "exists"));
  EXPECT_EQ(read("job.yaml"), edited);
}

TEST_F(Start, APastedJobsHiddenFaultIsNamed) {
  for (const auto& [text, cause] : {std::pair("models:\n\t- gpt2\ndatasets: ioi\n", "not tabs"),
                                    {"models:\n  - name:\u00a0a\n    path: gpt2\n", "no-break space"},
                                    {"```yaml\nmodels: gpt2\n```\n", "Markdown"},
                                    {"models: gpt2\rdatasets: ioi\r", "CR alone"}}) {
    write("job.yaml", text);
    EXPECT_THAT(run("out"), Exits(2, cause));
  }
}

TEST_F(Start, FlagsGiveWhatTheSameJobGives) {
  write("a, b: c.json", R"({"nodes": ["m0"]})");
  write(
      "job.yaml",
      "{models: gpt2, datasets: pairs.jsonl, circuits: [eap, {file: 'a, b: c.json'}], levels: node,"
      " sizes: [3, 50%], interventions: [patching, zero], seeds: 4, examples: {discover: 8, evaluate: 16}}");
  ASSERT_THAT(run("job"), Exits(0, ""));
  Words flags{"eval",     "--model", "gpt2",   "--dataset",   "pairs.jsonl",
              "--method", "eap",     "--file", "a, b: c.json"};
  flags.insert(flags.end(), {"--level", "node", "--sizes", "3,50%", "--intervention", "patching", "zero"});
  flags.insert(flags.end(), {"--seed", "4", "--examples", "16", "--set", "examples.discover=8"});
  ASSERT_THAT(call(flags), Exits(0, "out/eval-"));
  EXPECT_EQ(tables(std::filesystem::directory_iterator(path("out"))->path()), tables("job"));
  EXPECT_THAT(call({"eval", "--model", "gpt2", "--dataset", "ioi", "--level", "nod"}), Exits(2, "\"node\""));
}

TEST_F(Start, SignedRankingTakesScoresOfEitherSign) {
  const ModelShape model{{3, 4}, read_json(path("gpt2/config.json"), 1 << 20)["n_embd"]};
  Scores scores = random_scores(model.graph, 1);
  write_graph_json(path("positive.json"), model, &scores, nullptr);
  negate(scores);
  write_graph_json(path("negative.json"), model, &scores, nullptr);
  write("job.yaml",
        "{models: gpt2, datasets: pairs.jsonl, circuits: {name: c, scores: negative.json},"
        " rankings: signed, sizes: 40%, examples: {evaluate: 8}}");
  EXPECT_THAT(run("unsaid"), Exits(2, "`helpful: negative`"));
  ASSERT_THAT(run("negative", {"--set", "circuits.helpful=negative"}), Exits(0, ""));
  ASSERT_THAT(run("positive", {"--set", "circuits.scores=positive.json"}), Exits(0, ""));
  ASSERT_THAT(run("as-is", {"--set", "circuits.helpful=positive"}), Exits(0, ""));
  EXPECT_EQ(tables("negative"), tables("positive"));
  EXPECT_NE(tables("as-is"), tables("positive"));
  EXPECT_THAT(call({"verify", "negative"}), Exits(0, "agree"));
}

}  // namespace
}  // namespace circuitsweep::testing
