#include "base/json.h"
#include "base/text.h"
#include "cli/program.h"

// Files as other tools and people write them are read rightly, or refused with the cause.
namespace circuitsweep::testing {
namespace {

using ::testing::HasSubstr;

class Files : public Program {
 protected:
  Files() {
    write("circuit.json", R"({"nodes": ["m0"]})");
    write("job.yaml",
          "{models: gpt2, datasets: pairs.jsonl, circuits: {file: circuit.json}, examples: {evaluate: 4}}");
  }

  Outcome plan(const Words& settings = {}) {
    Words arguments{"plan", "job.yaml"};
    for (const std::string& setting : settings) arguments.append_range(Words{"--set", setting});
    return call(arguments);
  }
};

std::string years_as_text() {
  Json prompts;
  for (const auto& [subject, year] : {std::pair("mill", 1734), std::pair("ferry", 1658)}) {
    const auto prompt = [&](int start) {
      return std::format("The {} ran from {} until {}", subject, start, year / 100);
    };
    Json row{{"clean", prompt(year)}, {"corrupt", prompt(year / 100 * 100 + 1)}};
    for (int end = 0; end < 100; ++end)
      row[end > year % 100 ? "answers" : "wrong_answers"].push_back(std::format("{:02}", end));
    prompts.push_back(row);
  }
  return Json{{"prompts", prompts}}.dump();
}

// The values are those of transformers on GPT-2.
TEST_F(Files, OrdinaryLayoutsGiveTheWorkedValues) {
  write("colon.csv",
        "clean,corrupted,correct,incorrect\n"
        "Pet: a kitten. Kind of animal:,Pet: a puppy. Kind of animal:,cat,dog\n"
        "Drink: espresso. Made from:,Drink: cider. Made from:,coffee,apples\n"
        "Tool: hammer. It drives a:,Tool: wrench. It drives a:,nail,bolt\n");
  write("bare.csv",
        "clean,corrupted,good,bad\nThe ice felt,The fire felt,cold,hot\nThe lemon tasted,The cake "
        "tasted,sour,sweet\n");
  write("one-bad.csv",
        "clean,corrupted,correct_idx,incorrect_idx\nThe ice felt,The fire felt,4692,3024\n"
        "The lemon tasted,The cake tasted,11348,6029\nThe soup felt,The bath felt,5814,5814\n");
  write("unused.csv",
        "clean,corrupted,answers\nThe ice felt,The fire felt,cold\nThe lemon tasted,The cake tasted,sour\n");
  write("repeated.jsonl",
        R"({"clean": "He fixed the shelf with a", "corrupted": "He fixed the dinner with a", )"
        R"("correct_idx": [15554], "incorrect_idx": [24556, 3425, 3425]})");
  write("years.json", years_as_text());
  write("year-ids.csv",
        "clean,corrupted,correct_idx\nThe mill ran from 1734 until 17,The mill ran from 1701 until 17,34\n"
        "The ferry ran from 1658 until 16,The ferry ran from 1601 until 16,58\n");
  write("job.yaml", R"(
models: openai-community/gpt2
datasets:
  - {path: colon.csv, answer_space: add}
  - {path: bare.csv, columns: {correct: good, incorrect: bad}, answer_space: add}
  - {path: one-bad.csv, invalid: drop}
  - {path: unused.csv, metric: kl}
  - repeated.jsonl
  - {path: years.json, metric: prob_diff}
  - {path: year-ids.csv, metric: prob_diff, columns: {label: correct_idx}}
circuits: {file: circuit.json}
examples: all)");
  const Outcome outcome = run("out");
  ASSERT_THAT(outcome, Exits(0, "1 of the 3 rows of one-bad are dropped"));
  EXPECT_THAT(outcome.err, HasSubstr("inseparable answers: 1 (first at one-bad.csv, line 4)"));
  EXPECT_THAT(
      outcome.err,
      HasSubstr(
          R"(one-bad.csv, line 2, for openai-community/gpt2: after "The ice felt", " cold" against " hot")"));

  std::map<std::string, CsvRow> cells;
  for (const CsvRow& cell : rows("out/sweep.csv")) cells[cell.at("dataset")] = cell;
  for (const auto& [dataset, clean] : std::map<std::string, double>{{"colon", 1.2457},
                                                                    {"bare", -0.3475},
                                                                    {"one-bad", -0.3475},
                                                                    {"repeated", 3.7602},
                                                                    {"years", 0.8435},
                                                                    {"year-ids", 0.8435}})
    EXPECT_NEAR(std::stod(cells.at(dataset).at("clean")), clean, 1e-3) << dataset;
  EXPECT_NEAR(std::stod(cells.at("unused").at("corrupt")), 0.4949, 1e-3);
  EXPECT_EQ(cells.at("one-bad").at("n"), "2");
  EXPECT_THAT(plan({"datasets=colon.csv"}), Exits(2, "`answer_space: add`"));
}

TEST_F(Files, PositionsOfAnotherTokenizerAreRefusedOnlyWhereACircuitUsesThem) {
  write("code.json",
        R"({"seq_labels": ["if", " x", ":", "\n", "    ", "left"], "word_idxs": {"name": 5}, "prompts": [
      {"clean": "if x:\n    left", "corrupt": "if x:\n    right", "answers": [" ="], "wrong_answers": [","]}]})");
  const Words settings{"models=openai-community/gpt2", "datasets=code.json", "examples=all"};
  EXPECT_THAT(plan(settings), Exits(0, ""));
  write("circuit.json", R"({"nodes": ["m0", "a5.h5@name"]})");
  EXPECT_THAT(plan(settings), Exits(2, "the file labels 6 tokens, and the model makes 8"));
}

TEST_F(Files, SparseScoresNeverGainAnEdge) {
  write("scores.json", R"({"cfg": {"n_layers": 3, "n_heads": 4}, "edges": {"input->m0": {"score": 0.9},
                           "m0->m2": {"score": 0.5}, "m2->logits": {"score": 0.7}}})");
  ASSERT_THAT(run("out", {"--set", "circuits={scores: scores.json, sizes: [3, 100%], levels: [edge, node]}"}),
              Exits(0, ""));
  const std::vector<CsvRow> cells = rows("out/sweep.csv");
  ASSERT_EQ(cells.size(), 4);
  for (const CsvRow& cell : cells) {
    EXPECT_EQ(cell.at("nodes"), "2");
    EXPECT_TRUE(cell.at("level") == "node" || cell.at("edges") == "3");
  }
  EXPECT_THAT(read("out/report.html"), ::testing::Not(::testing::ContainsRegex("[\" -]nan[\" <]")));
}

TEST_F(Files, AGitLfsPointerIsNamedForEveryKindOfFile) {
  const std::string pointer =
      "version https://git-lfs.github.com/spec/v1\noid sha256:" + std::string(64, 'a') + "\nsize 12345\n";
  for (const char* name :
       {"job.yaml", "pairs.jsonl", "circuit.json", "gpt2/config.json", "gpt2/model.safetensors"}) {
    const std::string bytes = read(name);
    write(name, pointer);
    EXPECT_THAT(plan(), Exits(2, std::format("{}: a Git LFS pointer", name)));
    write(name, bytes);
  }
  write("pairs.parquet", pointer);
  EXPECT_THAT(plan({"datasets=pairs.parquet"}), Exits(2, "pairs.parquet: a Git LFS pointer"));
}

TEST_F(Files, AFolderWithAnAdapterIsNotScoredAsItsBaseModel) {
  write("gpt2/adapter_config.json", R"({"peft_type": "LORA"})");
  EXPECT_THAT(run("out"), Exits(2, "has adapter_config.json, and LoRA adapters are not read"));
}

}  // namespace
}  // namespace circuitsweep::testing
