// Jobs whose answers have several tokens, or whose prompts differ in length.

#include <algorithm>
#include <ranges>

#include "base/json.h"
#include "cli/program.h"
#include "support/dense.h"

namespace circuitsweep::testing {
namespace {

class WholeAnswerJobs : public Program {
 protected:
  // Each answer ends in `last`. Every other corrupted prompt has one token more than its clean prompt.
  void write_rows(Token last) const {
    std::string lines;
    for (Pair pair : random_pairs({.count = 40})) {
      if (pair.row % 2 == 0) pair.corrupted.insert(pair.corrupted.begin() + 1, 5);
      lines += Json{{"clean", pair.clean},
                    {"corrupted", pair.corrupted},
                    {"correct_idx", std::vector<std::vector<Token>>{{pair.correct[0], last}}},
                    {"incorrect_idx", std::vector<std::vector<Token>>{{pair.incorrect[0], last}}}}
                   .dump() +
               '\n';
    }
    write("long.jsonl", lines);
  }

  WholeAnswerJobs() {
    write_rows(7);
    write("job.yaml",
          R"({models: gpt2, datasets: {path: long.jsonl, misaligned: align}, circuits: eap-ig, sizes: 20%,
                          interventions: [patching, mean-positional], examples: {discover: 6, evaluate: 8}})");
  }
};

TEST_F(WholeAnswerJobs, ExtendAFolderOfOneTokenMetricsAndNoticeOtherAnswers) {
  const Words more{"--set", "datasets.metrics=[logit_diff, logprob_diff, logprob, top1]"};
  ASSERT_THAT(run("out"), Exits(0, ""));
  const CsvRow before = rows("out/sweep.csv").at(0);
  ASSERT_THAT(run("out", more), Exits(0, ""));
  const std::vector<CsvRow> cells = rows("out/sweep.csv");
  EXPECT_EQ(cells.at(0), before);
  EXPECT_NE(cells.at(1).at("clean"), before.at("clean"));
  EXPECT_LT(std::stod(cells.at(2).at("clean")), 0);
  EXPECT_EQ(cells.at(2).at("ratio") + cells.at(2).at("empty_keeps"), "");
  write_rows(8);
  EXPECT_THAT(run("out", more), Exits(2, "metric=logprob_diff"));
  EXPECT_THAT(run("out"), Exits(0, "2 of them stored already"));
}

TEST_F(WholeAnswerJobs, TakeMeansOfCorruptedPromptsOfOtherLengths) {
  ASSERT_THAT(run("out", {"--set",
                          "datasets={path: long.jsonl, misaligned: align, mean_over: corrupted, align: end, "
                          "metric: logprob}"}),
              Exits(0, ""));
  for (const CsvRow& cell : rows("out/sweep.csv")) {
    EXPECT_EQ(cell.at("status"), "ok");
    EXPECT_NEAR(std::stod(cell.at("full")), std::stod(cell.at("clean")), 1e-4);
  }
}

TEST_F(WholeAnswerJobs, KeepTheRowsWhoseAnswerIsTheModelsFirstChoice) {
  const DenseModel dense(path("gpt2"));
  std::vector<Pair> some = random_pairs({.count = 9});
  for (const auto [index, pair] : std::views::enumerate(some)) {
    const std::vector<double> logits = dense.logits(pair.clean);
    const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
    pair.correct = {index % 3 == 0 ? (best + 1) % kTinyVocab : best};
    pair.incorrect = {(best + 2) % kTinyVocab};
  }
  write_pairs("some.jsonl", some);
  write("job.yaml",
        "{models: gpt2, datasets: {path: some.jsonl, keep: top1, metrics: top1}, sizes: 5, examples: all}");
  ASSERT_THAT(run("out"), Exits(0, ""));
  const CsvRow cell = rows("out/sweep.csv").at(0);
  EXPECT_EQ(cell.at("n") + ',' + cell.at("incorrect") + ',' + cell.at("clean"), "6,3,1");
}

}  // namespace
}  // namespace circuitsweep::testing
