// Jobs at neuron level.

#include <algorithm>
#include <cmath>
#include <ranges>

#include "circuitsweep/model.h"
#include "cli/program.h"
#include "store/hdf5.h"
#include "support/dense.h"

namespace circuitsweep::testing {
namespace {

using Neurons = Program;

TEST_F(Neurons, AreScoredAgainstAnchorsOfTheirOwnUnderEveryIntervention) {
  const std::vector<Pair> some = random_pairs({.count = 8, .groups = 0});
  write_pairs("some.jsonl", some);
  write("c.json", R"({"neurons": ["m0.n3", "m0.n7", "m2.n1"]})");
  Words command{"eval",   "--model",    "llama", "--dataset", "some.jsonl", "--file",
                "c.json", "--examples", "all",   "--out",     "out",        "--intervention"};
  for (const auto& [name, intervention] : kInterventions) command.emplace_back(name);
  ASSERT_THAT(call(command), Exits(0, "neurons"));

  const DenseModel dense(path("llama"));
  const Graph graph = Graph::of(dense.architecture());
  std::vector<bool> held(graph.neurons());
  for (const std::size_t neuron : {graph.neuron(0, 3), graph.neuron(0, 7), graph.neuron(2, 1)})
    held[neuron] = true;
  const std::array circuits{Circuit::of_neurons(graph, std::vector(held.size(), false)),
                            Circuit::of_neurons(graph, std::vector(held.size(), true)),
                            Circuit::of_neurons(graph, held)};
  Model model(path("llama"), {.threads = 1});
  const std::vector<CsvRow> cells = rows("out/sweep.csv");
  ASSERT_EQ(cells.size(), kInterventions.size());
  for (const auto& [cell, intervention] : std::views::zip(cells, kInterventions)) {
    EXPECT_EQ(cell.at("nodes") + ',' + cell.at("edges") + ',' + cell.at("neurons"), "2,,3");
    const auto values = dense.evaluate(some, circuits, intervention.value, std::array{Metric::LogitDiff});
    for (const auto& [column, value] : std::views::zip(std::array{"empty", "full", "raw"}, values))
      EXPECT_NEAR(std::stod(cell.at(column)), mean(value[0]), 1e-3) << intervention.name << ", " << column;
    EXPECT_NEAR(model.score(circuits[2], some, intervention.value).score.value(), std::stod(cell.at("score")),
                1e-4)
        << intervention.name;
  }
}

TEST_F(Neurons, AreFoundByEachMethodStudiedAndExported) {
  write("job.yaml", R"(
    models: gpt2
    datasets: pairs.jsonl
    circuits: [{method: eap-ig, minimality: true, sizes: [4, smallest]}, {method: eap, against: mean}, exact,
               {method: fit, steps: 4}, {method: mattr, steps: 4}, random]
    levels: neuron
    sizes: [4, 100%]
    random_circuits: 2
    seeds: [0, 1]
    examples: {discover: 8, evaluate: 8})");
  ASSERT_THAT(run("out", {"--ranks", "2"}), Exits(0, ""));
  for (const CsvRow& cell : rows("out/sweep.csv")) {
    EXPECT_TRUE(cell.at("size") != "100%" || std::abs(std::stod(cell.at("score")) - 1) < 1e-6);
    EXPECT_TRUE(cell.at("size") != "4" || cell.at("neurons") == "4");
  }
  EXPECT_THAT(rows("out/minimality.csv").at(0).at("member"), ::testing::MatchesRegex("m[0-2]\\.n[0-9]+"));
  EXPECT_EQ(rows("out/baselines.csv").at(0).at("random_circuits"), "2");
  EXPECT_EQ(rows("out/stability.csv").at(0).at("members"), "4");
  EXPECT_EQ(rows("out/overlap.csv").at(0).at("members_a"), "4");
  const Hdf5File arrays(path("out/results.h5"), Hdf5File::Mode::Read);
  const std::string name = arrays.read_text("cells/scores", 0);
  EXPECT_EQ(arrays.shape("neuron_scores/" + name).at(0), 3);

  // The exported circuit, and the scores in circuits/, give the first cell again.
  ASSERT_THAT(call({"export", "out", "circuit=eap-ig", "size=4", "seed=0", "--out", "c.json"}), Exits(0, ""));
  ASSERT_THAT(run("again", {"--set", "seeds=0", "--set",
                            "circuits=[{file: c.json}, {sizes: 4, scores: out/circuits/" + name + ".json}]"}),
              Exits(0, ""));
  ASSERT_EQ(rows("again/sweep.csv").size(), 2);
  for (const CsvRow& cell : rows("again/sweep.csv"))
    EXPECT_EQ(cell.at("raw"), rows("out/sweep.csv").at(0).at("raw"));
}

TEST_F(Neurons, FitOnlyAModelWithMlpsAsWide) {
  for (const std::string width : {"16", "32"}) {
    std::filesystem::create_directory(path(width));
    write(width + "/config.json",
          R"({"model_type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 8, "vocab_size": 96, "n_inner": )" +
              width + "}");
  }
  write("job.yaml", R"({models: ["16", "32"], datasets: pairs.jsonl, levels: neuron, examples: all,
                        circuits: {method: eap, found_on: {model: "16"}, models: "32"}})");
  EXPECT_THAT(run("out"), Exits(2, "has 16 neurons in each MLP"));
}

}  // namespace
}  // namespace circuitsweep::testing
