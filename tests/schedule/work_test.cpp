#include "schedule/work.h"

#include "base/files.h"
#include "plan/planning.h"
#include "schedule/estimate.h"

namespace circuitsweep::testing {
namespace {

using ::testing::ElementsAre;

class Scheduling : public Planning {
 protected:
  Plan plan_with(const Settings& settings) const {
    return plan_of("{models: gpt2, datasets: pairs.jsonl, sizes: 5, examples: {discover: 6, evaluate: 6}}",
                   settings);
  }
  Work all_work(const Plan& plan, const RoundLimits& limits = {}) const {
    return {plan, find_backlog(plan, Results(plan, path("absent")), all_cells(plan)), limits};
  }
};

TEST_F(Scheduling, CutsBatchesAtEachConditionAndEvery32Trials) {
  const Plan plan = plan_with({"circuits=random", "random_circuits=40", "interventions=[patching, zero]"});
  const Work work = all_work(plan);
  std::vector<std::size_t> sizes;
  for (const Sum sum : work.rounds().at(0).sums)
    sizes.push_back(work.batch(std::get<Index<Batch>>(sum)).trials.size());
  EXPECT_THAT(sizes, ElementsAre(32, 13, 32, 11));  // the two unpatched runs are in the first condition alone
}

TEST_F(Scheduling, GivesExactAUnitForEach64Members) {
  const Plan plan = plan_with({"circuits=exact"});
  const Work work = all_work(plan);
  std::vector<std::size_t> bounds{0};
  for (const Unit& unit : work.units(Index<ScoreSource>{0})) {
    EXPECT_EQ(work.attribution(unit).value().first_member, bounds.back());
    bounds.push_back(work.attribution(unit).value().end_member);
  }
  EXPECT_THAT(bounds, ElementsAre(0, 64, 128, 192, 256, 262));
  EXPECT_EQ(estimate_cost(plan, work, {}).exact_runs, 262 * 6);
}

TEST(Teams, ShareTheRanksByCost) {
  using Teams = std::vector<std::vector<int>>;  // by round
  const auto teams = [](const std::vector<double>& flops, int ranks) {
    std::vector<PlannedTraining> trainings;
    trainings.reserve(flops.size());
    for (const double each : flops) trainings.push_back({.cost = {.flops = each, .microbatches = 4}});
    return Teams(std::from_range,
                 form_teams(trainings, ranks) | std::views::transform(&TrainingRound::teams));
  };
  EXPECT_EQ(teams({1, 2, 3}, 1), (Teams{{1}}));
  EXPECT_EQ(teams({1}, 9), (Teams{{4}}));  // a fifth rank would have no microbatch
  EXPECT_EQ(teams({1, 2}, 6), (Teams{{4, 2}}));
  EXPECT_EQ(teams({1, 1, 1, 1}, 2), (Teams{{1, 1}}));
  EXPECT_EQ(teams({1, 1, 1, 1, 1}, 4), (Teams{{4}, {1, 1, 1, 1}}));
  EXPECT_EQ(teams({1, 50, 1}, 2), (Teams{{2}, {1, 1}}));
}

TEST_F(Scheduling, CountsTrainingsInTimeAndMemory) {
  const Plan plan = plan_with({"circuits=fit", "seeds=[0, 1]"});
  const auto training = [&](std::uint32_t index) { return training_cost(training_inputs(plan, {index})); };
  const CostEstimate cost = estimate_cost(plan, all_work(plan), {});
  EXPECT_EQ(cost.trainings, 2);
  EXPECT_DOUBLE_EQ(cost.training_flops, training(0).flops + training(1).flops);
  EXPECT_GT(cost.flops, cost.training_flops);
  EXPECT_GT(cost.per_rank, training(0).bytes);
}

TEST_F(Scheduling, PutsEachSumInEveryRoundThatNeedsItAndCountsItOnce) {
  const Plan plan = plan_with({"circuits={method: eap, against: mean}", "interventions=[patching, zero]"});
  const Work work = all_work(plan, {.round_units = 1});
  const Sum scores = Index<ScoreSource>{0};
  const Sum means = Index<MeanSource>{0};
  ASSERT_EQ(work.rounds().size(), 2);
  EXPECT_THAT(work.rounds()[1].sums, ElementsAre(scores, means, Sum(Index<Batch>{1})));
  EXPECT_EQ(work.last_round(means), 1);
  EXPECT_THAT(work.new_units(1), ElementsAre(::testing::Field(&Unit::sum, Sum(Index<Batch>{1}))));
}

TEST_F(Scheduling, HoldsTwoModelsOnlyIfRanksWouldBeIdleAndMemoryAllows) {
  const Plan plan = plan_with({"models=[gpt2, llama]"});
  const std::size_t weights = weight_bytes(plan, 0) + weight_bytes(plan, 1);
  EXPECT_EQ(all_work(plan, {.ranks = 1, .node_memory = 100 * weights}).rounds().size(), 2);
  EXPECT_EQ(all_work(plan, {.ranks = 8, .node_memory = 100 * weights}).rounds().size(), 1);
  EXPECT_EQ(all_work(plan, {.ranks = 8, .node_memory = 2 * weights}).rounds().size(), 2);
}

TEST_F(Scheduling, HoldsOneModelAtATimeIfTwoWouldNotFitTheGpu) {
  const Plan plan = plan_with({"models=[gpt2, llama]", "device=cuda"});
  const Backlog backlog = find_backlog(plan, Results(plan, path("absent")), all_cells(plan));
  RoundLimits limits{.ranks = 8, .node_memory = 1'000'000'000, .gpu_ranks = 1};
  const Work together = cut_to_fit(plan, backlog, limits);
  ASSERT_EQ(together.rounds().size(), 1);
  limits.node_memory = estimate_cost(plan, together, limits).node_memory(1) - 1;
  const Work apart = cut_to_fit(plan, backlog, limits);
  EXPECT_EQ(apart.rounds().size(), 2);
  EXPECT_EQ(shortfall(estimate_cost(plan, apart, limits), limits), "");
}

// Shipped jobs on models of real shapes, without weights. The prompts are as long as the longest of `ioi`.
class SmallCards : public Scheduling {
 protected:
  Plan shipped(const std::string& job, const std::string& config) const {
    std::filesystem::create_directory(path("real"));
    write("real/config.json", config);
    write("real/tokenizer.json", "");
    write("long.jsonl", as_json_lines(random_pairs({.count = 900, .min_length = 15, .max_length = 21})));
    return plan_of(read_file(source_path(job), 1 << 20),
                   {"models=real", "datasets=long.jsonl", "device=cuda"});
  }

  // Returns how much of the reference runs a rank then holds.
  std::size_t expect_fit(const Plan& plan, std::uint64_t free_memory) const {
    const RoundLimits limits = gpu_limits(std::vector{Card{.free_memory = free_memory}});
    const Work work = all_work(plan, limits);
    const CostEstimate cost = estimate_cost(plan, work, limits);
    EXPECT_EQ(shortfall(cost, limits), "");
    const std::size_t held = held_reference_bytes(plan, work);
    EXPECT_GE(held, cost.largest_block);
    EXPECT_LE(cost.node_memory(1) - cost.largest_block + held, free_memory);
    return held;
  }
};

TEST_F(SmallCards, HoldTheGpt2JobIn6Gb) {
  const Plan plan = shipped("jobs/ioi-gpt2.yaml", R"({"model_type": "gpt2"})");
  EXPECT_LT(expect_fit(plan, 4'500'000'000), expect_fit(plan, 20'000'000'000));
}

TEST_F(SmallCards, HoldTheLlamaJobIn12Gb) {
  expect_fit(shipped("jobs/ioi-llama-3.2-1b.yaml", R"({"model_type": "llama", "hidden_size": 2048,
    "intermediate_size": 8192, "num_hidden_layers": 16, "num_attention_heads": 32, "num_key_value_heads": 8,
    "vocab_size": 128256, "tie_word_embeddings": true})"),
             10'500'000'000);
}

TEST_F(Scheduling, LooksPastAPendingCellsProbesOnlyForAnEstimate) {
  const Plan plan = plan_with({"datasets.keep=correct"});
  const Results none(plan, path("absent"));
  const Backlog next = find_backlog(plan, none, all_cells(plan));
  EXPECT_EQ(next.trials.size(), 2);
  EXPECT_EQ(next.scores.size(), 0);
  const Backlog all = find_backlog(plan, none, all_cells(plan), Stages::All);
  EXPECT_EQ(all.trials.size(), 2 + 4 + 1);
  EXPECT_EQ(all.scores.size(), 1);
}

}  // namespace
}  // namespace circuitsweep::testing
