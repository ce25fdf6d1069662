#include "circuitsweep/model.h"

#include "cli/program.h"

namespace circuitsweep::testing {
namespace {

using ::testing::HasSubstr;
using Library = Program;

TEST_F(Library, ScoresACircuitAsASweepDoes) {
  write("c.json", R"({"nodes": ["m0", "a1.h2", "a2.h0", "m2"]})");
  Words command{"eval",   "--model", "llama",      "--dataset", "pairs.jsonl",
                "--file", "c.json",  "--examples", "all"};
  command.insert(command.end(), {"--set", "random_circuits=0", "--out", "out", "--intervention"});
  for (const auto& [name, intervention] : kInterventions) command.emplace_back(name);
  ASSERT_THAT(call(command), Exits(0, ""));
  const std::vector<CsvRow> cells = rows("out/sweep.csv");
  ASSERT_EQ(cells.size(), kInterventions.size());

  Model model(path("llama"), {.threads = 1});
  const std::vector<Pair> all = model.read_pairs(path("pairs.jsonl"));
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const CircuitScore score = model.score(model.read_circuit(path("c.json")), all, kInterventions[i].value);
    const std::map<std::string, double> columns{{"clean", score.clean},    {"corrupt", score.corrupt},
                                                {"empty", score.empty},    {"full", score.full},
                                                {"raw", score.raw},        {"score", *score.score},
                                                {"ci_low", *score.ci_low}, {"ci_high", *score.ci_high}};
    for (const auto& [column, value] : columns) {
      EXPECT_NEAR(value, std::stod(cells[i].at(column)), 1e-5 * std::max(1.0, std::abs(value)))
          << kInterventions[i].name << ", " << column;
    }
  }
}

TEST_F(Library, RefusesWhatDoesNotFit) {
  Model model(path("gpt2"), {.threads = 1});
  const std::vector<Pair> all = model.read_pairs(path("pairs.jsonl"));
  write("c.json", R"({"nodes": ["m0@S2"]})");
  const Circuit full = Circuit::full(Graph::of(model.architecture()));
  EXPECT_THAT(input_error([&] { model.score(model.read_circuit(path("c.json")), all); }),
              HasSubstr("\"S2\""));
  EXPECT_THAT(input_error([&] { model.score(Circuit::full({2, 2}), all); }),
              HasSubstr("2 layers of 2 heads"));
  EXPECT_THAT(input_error([&] { model.score(full, {}); }), HasSubstr("no pairs"));
  EXPECT_THAT(input_error([&] { model.score(full, std::span(all).first(3), {Fill::Mean}); }), HasSubstr("5"));
}

}  // namespace
}  // namespace circuitsweep::testing
