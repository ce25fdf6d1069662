
#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "base/json.h"
#include "base/text.h"
#include "circuit/files.h"
#include "circuit/select.h"
#include "circuit/variants.h"
#include "cli/program.h"
#include "support/dense.h"

namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::DoubleNear;
using ::testing::Pointwise;

constexpr std::array kLogitDiff{Metric::LogitDiff};

double number(const CsvRow& row, const char* column) { return std::stod(row.at(column)); }

class Study : public Program {
 protected:
  Study() {
    for (Pair& pair : some_) pair.group.clear();
    write_pairs("some.jsonl", some_);
    write_pairs("other.jsonl", std::span(pairs()).last(40));
  }

  const std::vector<Pair>& some() const { return some_; }
  const DenseModel& dense() const { return dense_; }
  ModelShape shape() const { return {kGraph, dense_.architecture().d_model}; }

  Outcome run_job(const std::string& job, const Words& more = {}, const std::string& out = "out") {
    write("job.yaml", job);
    return run(out, more);
  }

  // The one row of a table in out/ that has these values.
  CsvRow row(const std::string& table, const CsvRow& wanted) const {
    std::vector<CsvRow> found = rows("out/" + table + ".csv");
    std::erase_if(found, [&](const CsvRow& each) { return !std::ranges::includes(each, wanted); });
    EXPECT_EQ(found.size(), 1) << table << ' ' << ::testing::PrintToString(wanted);
    return found.at(0);
  }

  fs::path exported(Words filters) {
    filters.insert(filters.begin(), {"export", "out", "--out", "exported.json", "--force"});
    EXPECT_THAT(call(filters), Exits(0, ""));
    return path("exported.json");
  }

  double dense_mean(const Circuit& circuit, Intervention intervention = {}) const {
    return mean(dense_.evaluate(some_, std::array{circuit}, intervention, kLogitDiff)[0][0]);
  }

  // Rows on which the clean prompt is answered rightly and does better, so that there is a behaviour to
  // recover.
  std::vector<Pair> task_rows() const {
    const std::vector<double> clean = dense().clean_metrics(pairs(), kLogitDiff)[0];
    const std::vector<double> corrupt = dense().corrupted_metrics(pairs(), kLogitDiff)[0];
    std::vector<Pair> task;
    for (std::size_t i = 0; i < clean.size(); ++i) {
      if (clean[i] > std::max(0.0, corrupt[i])) task.push_back(pairs()[i]);
    }
    return task;
  }

  std::string all_tables(const std::string& out) const {
    for (const char* name : {"baselines", "minimality", "differences", "stability", "overlap", "transfer"})
      EXPECT_FALSE(rows(std::format("{}/{}.csv", out, name)).empty()) << name;
    return tables(out);
  }

 private:
  std::vector<Pair> some_{pairs().begin(), pairs().begin() + 24};
  DenseModel dense_{path("llama")};
};

TEST_F(Study, GivesTheSameBytesOnAnyRanksInShardsAndWhenResumed) {
  const std::string job = R"(
models: [gpt2, llama]
datasets: [{name: task, path: pairs.jsonl, keep: correct}, {name: other, path: other.jsonl, role: control}]
circuits:
  - {method: eap-ig, against: mean-positional, random_circuits: 3}
  - {method: exact, found_on: {model: gpt2}, sizes: [9, smallest], minimality: true}
  - magnitude
sizes: [9, 50%]
seeds: [0, 1]
examples: {discover: 150, evaluate: 30})";
  ASSERT_THAT(run_job(job), Exits(0, ""));
  ASSERT_THAT(run("ranks", {"--ranks", "3"}), Exits(0, "ranks: 3"));
  ASSERT_THAT(run("shards", {"--shard", "1/2"}), Exits(0, "this shard is finished"));
  ASSERT_THAT(run("shards", {"--shard", "0/2"}), Exits(0, "the results are in"));
  const std::string expected = all_tables("out");
  EXPECT_EQ(all_tables("ranks"), expected);
  EXPECT_EQ(all_tables("shards"), expected);

  const std::vector<fs::path> stored = files("ranks/store/values");
  for (std::size_t i = 0; i < stored.size(); i += 3) fs::remove(stored[i]);
  fs::remove(files("ranks/store/scores").front());
  ASSERT_THAT(run("ranks"), Exits(0, ""));
  EXPECT_EQ(all_tables("ranks"), expected);
  EXPECT_THAT(call({"plan", "job.yaml", "--out", "out"}), Exits(0, " 0 left, in 0 units"));
  EXPECT_THAT(call({"plan", "job.yaml", "--out", "new"}), Exits(0, "patched runs, one for each"));
  EXPECT_THAT(call({"verify", "out", "--sample", "0.2"}), Exits(0, "cells agree"));
}

TEST_F(Study, TheOtherMethodsAgreeWithTheDenseModel) {
  ASSERT_THAT(run_job(R"(
models: llama
datasets: {name: p, path: some.jsonl}
circuits: [{method: eap-ig-activations, steps: 2}, {method: eap, against: mean}, exact]
levels: [edge, node]
sizes: 5
examples: all)"),
              Exits(0, ""));
  const auto scores = [&](const std::string& circuit, const std::string& level) {
    return read_scores(exported({"circuit=" + circuit, "level=" + level}), shape(), Level::Edge);
  };
  EXPECT_THAT(scores("eap-ig-activations", "edge").edges,
              Pointwise(DoubleNear(1e-4), dense().attribute(some(), {.steps = 2, .over_activations = true})));
  EXPECT_THAT(scores("eap", "edge").edges,
              Pointwise(DoubleNear(1e-4), dense().attribute(some(), {.against = Fill::Mean})));

  const double clean = mean(dense().clean_metrics(some(), kLogitDiff)[0]);
  const Intervention knockout{Fill::Corrupted, true};
  const Scores edges = scores("exact", "edge");
  const std::vector<std::uint32_t> all = members_of(Circuit::full(kGraph));
  for (std::size_t i = 0; i < all.size(); i += 37) {
    std::vector<bool> one(kGraph.entries());
    one[all[i]] = true;
    EXPECT_NEAR(edges.edges[all[i]], clean - dense_mean(Circuit::of_edges(kGraph, one), knockout), 1e-4);
  }
  std::vector<bool> one(kGraph.sources());
  one[kGraph.mlp(1)] = true;
  const fs::path nodes = exported({"circuit=exact", "level=node"});
  EXPECT_NEAR(read_scores(nodes, shape(), Level::Node).nodes.at(kGraph.mlp(1)),
              clean - dense_mean(Circuit::of_nodes(kGraph, one), knockout), 1e-4);
  EXPECT_EQ(Json::parse(read("exported.json")).at("edges").at("m1->logits").at("score"), 0);
}

TEST_F(Study, AFileCircuitWithPositionsHasItsMinimalityAndBaseline) {
  std::string lines;
  const std::span grouped = std::span(pairs()).first(24);
  for (Pair pair : grouped) {
    for (auto& [name, position] : pair.positions) --position;  // a file does not count BOS
    lines +=
        Json{{"clean", pair.clean},         {"corrupted", pair.corrupted},     {"group", pair.group},
             {"correct_idx", pair.correct}, {"incorrect_idx", pair.incorrect}, {"positions", pair.positions}}
            .dump() +
        '\n';
  }
  write("placed.jsonl", lines);
  write("circuit.json", R"({"nodes": ["m0", "a1.h2@changed", "a2.h0@end", "m2"]})");
  ASSERT_THAT(run_job(R"(
models: llama
datasets: {name: p, path: placed.jsonl, align: end, mean_over: corrupted}
circuits: {file: circuit.json, minimality: true, random_circuits: 9}
interventions: mean-positional
examples: all)"),
              Exits(0, ""));
  const Circuit circuit = read_circuit(path("circuit.json"), shape());
  const auto values = dense().evaluate(
      grouped, std::array{circuit, without_member(circuit, kGraph.head(1, 2))}, {Fill::MeanPositional, false},
      kLogitDiff, {.options = {.over_corrupted = true, .align_end = true}});
  const CsvRow cell = row("sweep", {});
  EXPECT_NEAR(number(cell, "raw"), mean(values[0][0]), 1e-4);
  EXPECT_EQ(cell.at("shared_rows"), "0");

  EXPECT_EQ(rows("out/minimality.csv").size(), 4);
  EXPECT_NEAR(number(row("minimality", {{"member", "a1.h2"}}), "drop") *
                  (number(cell, "full") - number(cell, "empty")),
              mean(values[0][0]) - mean(values[1][0]), 1e-4);
  const CsvRow random = row("baselines", {{"random_circuits", "9"}, {"score", cell.at("score")}});
  EXPECT_NEAR(number(random, "gap"), number(cell, "score") - number(random, "random_mean"), 1e-6);
  EXPECT_GT(number(random, "random_sd"), 0);
}

TEST_F(Study, TheSmallestCircuitMeetsTheThresholdOnTheDiscoveryRows) {
  const std::vector<Pair> task = task_rows();
  write_pairs("find.jsonl", std::span(task).first(50));
  write_pairs("held.jsonl", std::span(task).subspan(50));
  ASSERT_THAT(run_job(R"({models: llama, datasets: {name: p, path: held.jsonl, discover_path: find.jsonl},
                          sizes: smallest, examples: all})"),
              Exits(0, ""));
  const CsvRow found = row("sweep", {{"size", "smallest"}, {"status", "ok"}});
  const auto was_seen = [&](const Pair& pair) {
    return std::ranges::count(std::span(task).first(50), pair.clean, &Pair::clean) > 0;
  };
  EXPECT_EQ(number(found, "shared_rows"), std::ranges::count_if(std::span(task).subspan(50), was_seen));
  EXPECT_EQ(number(found, "n"), task.size() - 50);
  EXPECT_EQ(count_edges(read_circuit(exported({}), shape())), number(found, "edges"));
  EXPECT_THAT(run("out", {"--set", "threshold=5"}), Exits(0, "no size meets the threshold"));

  const int count = std::stoi(found.at("count"));
  fs::remove_all(path("out"));
  ASSERT_THAT(
      run_job(std::format("{{models: llama, datasets: {{name: p, path: find.jsonl}}, sizes: [{}, {}], "
                          "examples: all}}",
                          count - 1, count)),
      Exits(0, ""));
  EXPECT_NE(rows("out/sweep.csv").at(0).at("verdict"), "met");
  EXPECT_EQ(rows("out/sweep.csv").at(1).at("verdict"), "met");
  EXPECT_EQ(rows("out/sweep.csv").at(1).at("shared_rows"), "50");
}

TEST_F(Study, ASearchedSizePastTheLimitSkipsMinimality) {
  Json config = Json::parse(read("gpt2/config.json"));
  config["n_head"] = 16;  // 2,746 edges
  write("gpt2/config.json", config.dump());
  ASSERT_THAT(
      run_job(R"({models: gpt2, datasets: {path: some.jsonl, metric: kl}, threshold: 0.999, examples: all,
                          circuits: {method: random, sizes: smallest, minimality: true}})"),
      Exits(0, "minimality is skipped"));
  EXPECT_GT(number(row("sweep", {{"status", "ok"}}), "count"), 2000);
  EXPECT_TRUE(rows("out/minimality.csv").empty());
}

TEST_F(Study, PlanCoversTheMemoryThatManySeedsTake) {
  write("job.yaml", "{models: llama, datasets: some.jsonl, circuits: random, sizes: [1, 2], examples: all}");
  const auto planned_and_used = [&](int count) {
    const std::string seeds = std::format("seeds=[{}]", join(std::views::iota(0, count), ","));
    const std::string printed = call({"plan", "job.yaml", "--set", seeds}).out;
    const double megabytes =
        std::stod(printed.substr(printed.find("memory") + std::string_view("memory").size()));
    const Outcome outcome = run("out", {"--set", seeds});
    EXPECT_THAT(outcome, Exits(0, ""));
    return std::pair(megabytes * 1e6, outcome.peak_bytes);
  };
  const auto [planned_for_one, used_by_one] = planned_and_used(1);
  const auto [planned, used] = planned_and_used(600);
  EXPECT_GE(planned, used);
  EXPECT_LE(planned, 2 * used);
  EXPECT_GE(planned - planned_for_one, used - used_by_one);
}

TEST_F(Study, SaysWhetherTheModelDoesTheTaskAndWhatTheEmptyCircuitKeeps) {
  const std::vector<double> clean = dense().clean_metrics(some(), kLogitDiff)[0];
  std::vector<Pair> right;
  std::vector<Pair> wrong;
  for (const auto& [pair, metric] : std::views::zip(some(), clean))
    (metric > 0 ? right : wrong).push_back(pair);
  write_pairs("right.jsonl", right);
  write_pairs("wrong.jsonl", wrong);
  ASSERT_THAT(run_job(R"({models: llama, datasets: [right.jsonl, wrong.jsonl], circuits: random, sizes: 9,
                          interventions: [patching, knockout], examples: all})"),
              Exits(0, ""));
  EXPECT_EQ(row("sweep", {{"dataset", "wrong"}, {"intervention", "patching"}}).at("capable"), "no");
  // With nothing of the circuit at work, both interventions give the corrupted run.
  const double kept = mean(dense().corrupted_metrics(right, kLogitDiff)[0]) /
                      mean(dense().clean_metrics(right, kLogitDiff)[0]);
  for (const char* intervention : {"patching", "knockout"}) {
    const CsvRow cell = row("sweep", {{"dataset", "right"}, {"intervention", intervention}});
    EXPECT_EQ(cell.at("capable"), "yes");
    EXPECT_NEAR(number(cell, "empty_keeps"), kept, 1e-4);
  }
}

TEST_F(Study, AKnockoutIsJudgedByWhatItRemovesUnderAnyCriterion) {
  write_pairs("task.jsonl", task_rows());
  ASSERT_THAT(run_job(R"({models: llama, datasets: task.jsonl, circuits: random, sizes: 0, examples: all,
                          interventions: knockout, criterion: score_vs_corrupt})"),
              Exits(0, ""));
  EXPECT_EQ(row("sweep", {{"score", "0"}, {"score_vs_corrupt", "1"}}).at("verdict"), "not met");
}

TEST_F(Study, KeepsOnlyTheRowsThatTheModelGetsRight) {
  const std::vector<double> right = dense().clean_metrics(some(), std::array{Metric::Accuracy})[0];
  std::array<std::vector<Pair>, 2> by_answer;
  for (std::size_t i = 0; i < right.size(); ++i) by_answer.at(right[i] > 0 ? 1 : 0).push_back(some()[i]);
  write_pairs("wrong.jsonl", by_answer[0]);
  write_pairs("right.jsonl", by_answer[1]);
  ASSERT_THAT(run_job(R"(
models: llama
datasets: [{path: some.jsonl, keep: correct}, right.jsonl, {path: wrong.jsonl, keep: correct}]
sizes: 40
examples: all)"),
              Exits(0, "gets none of the drawn rows right"));
  const CsvRow kept = row("sweep", {{"dataset", "some"}});
  EXPECT_EQ(number(kept, "incorrect"), by_answer[0].size());
  for (const char* column : {"n", "raw", "score"})
    EXPECT_EQ(kept.at(column), row("sweep", {{"dataset", "right"}}).at(column));
}

TEST_F(Study, ModelsWithEqualWeightsShareTheirBlocks) {
  fs::copy(path("gpt2"), path("twin"));
  ASSERT_THAT(run_job(R"({models: [gpt2, twin], datasets: some.jsonl, sizes: 10, examples: all,
                          circuits: [eap-ig, {method: eap, models: twin}]})"),
              Exits(0, ""));
  EXPECT_EQ(row("sweep", {{"model", "twin"}, {"circuit", "eap"}}).at("status"), "ok");
}

TEST_F(Study, ACellWithNoCircuitCountsItsCorrectRowsByItself) {
  ASSERT_THAT(
      run_job(R"({models: llama, datasets: {path: pairs.jsonl, keep: correct, metric: kl}, circuits: eap,
                          sizes: [10, smallest], examples: {discover: 10, evaluate: 20}})"),
      Exits(0, "no signal"));
  const CsvRow alone = row("sweep", {{"size", "10"}});
  EXPECT_GT(number(alone, "incorrect"), 0);
  EXPECT_EQ(number(alone, "n") + number(alone, "incorrect"), 20);
  EXPECT_THAT(call({"verify", "out", "--sample", "0.5"}), Exits(0, "cells agree"));
}

TEST_F(Study, ExportReadsNoWeights) {
  ASSERT_THAT(
      run_job("{models: llama, datasets: some.jsonl, circuits: [eap, magnitude], sizes: 9, examples: all}"),
      Exits(0, ""));
  EXPECT_EQ(count_edges(read_circuit(exported({"circuit=magnitude"}), shape())),
            number(row("sweep", {{"circuit", "magnitude"}}), "edges"));
  fs::remove(path("llama/model.safetensors.index.json"));
  EXPECT_THAT(call({"export", "out", "circuit=eap"}), Exits(0, "in_graph"));
  EXPECT_THAT(call({"export", "out", "circuit=magnitude"}), Exits(0, "in_graph"));
}

TEST_F(Study, ScoresACircuitAwayFromWhereItWasFound) {
  fs::copy(tiny_folder("gpt_neox"), path("neox"));
  const std::string job = R"(
models: [gpt2, llama, neox]
datasets: [other.jsonl, {path: some.jsonl, role: control}]
circuits: {method: eap, found_on: {model: gpt2}}
sizes: 60
examples: all)";
  ASSERT_THAT(run_job(job), Exits(0, ""));
  EXPECT_EQ(rows("out/sweep.csv").size(), 4);  // none on neox, whose blocks are parallel
  EXPECT_EQ(files("out/store/scores").size(), 1);
  const CsvRow home = row("sweep", {{"model", "gpt2"}, {"circuit", "eap"}});
  const CsvRow away = row("sweep", {{"model", "llama"}, {"circuit", "eap@other"}, {"found_model", "gpt2"}});
  const ModelShape gpt2{kGraph, DenseModel(path("gpt2")).architecture().d_model};
  EXPECT_NEAR(number(away, "raw"), dense_mean(read_circuit(exported({"model=gpt2"}), gpt2)), 1e-4);

  EXPECT_EQ(rows("out/transfer.csv").size(), 3);
  const CsvRow moved =
      row("transfer", {{"model", "llama"}, {"role", "control"}, {"home_score", home.at("score")}});
  EXPECT_NEAR(number(moved, "drop"), number(home, "score") - number(away, "score"), 1e-6);
  EXPECT_NEAR(number(moved, "specificity") * std::abs(number(away, "score")), number(home, "score"), 1e-6);
  EXPECT_THAT(run("bad", {"--set", "circuits.models=neox"}), Exits(2, "does not fit"));
}

TEST_F(Study, ComparesMethodsAndSeeds) {
  ASSERT_THAT(run_job(R"({models: llama, datasets: pairs.jsonl, circuits: [eap, magnitude], sizes: [60, 50%],
                          seeds: [0, 1], examples: {discover: 8, evaluate: 32}})"),
              Exits(0, ""));
  const auto gap = [&](const char* table, const char* column, CsvRow wanted) {
    wanted["circuit"] = "eap";
    const double first = number(row(table, wanted), column);
    wanted["circuit"] = "magnitude";
    return first - number(row(table, wanted), column);
  };
  EXPECT_NEAR(number(row("differences", {{"size", "60"}}), "difference"),
              gap("summary", "score", {{"size", "60"}}), 1e-6);
  for (const char* area : {"area", "distance"}) {
    EXPECT_NEAR(number(row("differences", {{"measure", area}}), "difference"),
                gap("curves", area, {{"seed", "mean"}}), 1e-6);
  }

  const auto members = [&](const std::string& circuit, const std::string& seed) {
    return members_of(read_circuit(exported({"circuit=" + circuit, "seed=" + seed, "size=60"}), shape()));
  };
  const auto shared = [](const auto& a, const auto& b) {
    return std::ranges::count_if(a, [&](std::uint32_t member) { return std::ranges::count(b, member) > 0; });
  };
  const auto first = members("eap", "0");
  const auto second = members("eap", "1");
  const auto weights = members("magnitude", "0");
  const CsvRow stable = row("stability", {{"size", "60"}});  // magnitude is the same under every seed
  EXPECT_EQ(number(stable, "core"), shared(first, second));
  EXPECT_EQ(number(stable, "union"), first.size() + second.size() - shared(first, second));
  EXPECT_NEAR(number(stable, "jaccard"), number(stable, "core") / number(stable, "union"), 1e-8);
  EXPECT_EQ(2 * number(row("overlap", {{"size", "60"}}), "shared"),
            shared(first, weights) + shared(second, weights));
}

}  // namespace
}  // namespace circuitsweep::testing
