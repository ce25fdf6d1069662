#include <format>
#include <set>

#include "circuitsweep/model.h"
#include "cli/program.h"

namespace circuitsweep::testing {
namespace {

using LibraryVerdict = Program;

TEST_F(LibraryVerdict, IsThatOfTheTables) {
  write("c.json", R"({"nodes": ["m0", "a1.h2", "a2.h0", "m2"]})");
  write_pairs("copies.jsonl", std::vector(30, pairs().front()));
  Model model(path("llama"), {.threads = 1});
  std::set<std::string> verdicts;
  for (const char* file : {"pairs.jsonl", "copies.jsonl"}) {
    for (const double threshold : {-5.0, 5.0}) {
      // The library scores one metric, so each job has one too. A second could show that the model cannot do
      // the task.
      for (const std::string_view metric : {"logit_diff", "kl"}) {
        write("job.yaml", std::format("{{models: llama, datasets: {{path: {}, metric: {}}}, "
                                      "circuits: {{file: c.json}}, examples: all, threshold: {}}}",
                                      file, metric, threshold));
        const std::string out = std::format("out-{}{}{}", file, threshold, metric);
        ASSERT_THAT(run(out), Exits(0, ""));
        const CsvRow cell = rows(out + "/sweep.csv").at(0);
        const CircuitScore score =
            model.score(model.read_circuit(path("c.json")), model.read_pairs(path(file)), {},
                        cell.at("metric") == "kl" ? Metric::Kl : Metric::LogitDiff, threshold);
        EXPECT_EQ(score.verdict, cell.at("verdict"));
        EXPECT_EQ(score.note, cell.at("note"));
        EXPECT_NEAR(score.row_error.value(), std::stod(cell.at("row_error")), 1e-4);
        verdicts.insert(score.verdict);
      }
    }
  }
  EXPECT_THAT(verdicts, ::testing::ElementsAre("inconclusive", "met", "no claim", "not met"));
}

TEST_F(LibraryVerdict, IsRefusedForAnEdgeListThatAJobRefuses) {
  write("c.json", R"([["tok_embeds", "a1.h1.v"], ["a1.h1", "resid_post"]])");
  write("job.yaml", "{models: llama, datasets: pairs.jsonl, circuits: {file: c.json}, examples: all}");
  EXPECT_THAT(run("out"), Exits(2, "shared key and value head"));
  EXPECT_THAT(input_error([&] { Model(path("llama"), {.threads = 1}).read_circuit(path("c.json")); }),
              ::testing::HasSubstr("shared key and value head"));
}

}  // namespace
}  // namespace circuitsweep::testing
