#include "plan/mean_rows.h"

#include <format>
#include <map>
#include <set>

#include "plan/planning.h"

namespace circuitsweep::testing {
namespace {

class RowsOfMeans : public Planning {
 protected:
  Plan plan_for(const std::vector<Pair>& pairs, Settings settings) const {
    write("some.jsonl", as_json_lines(pairs));
    return plan_of(
        "{models: gpt2, datasets: {path: some.jsonl}, circuits: random, sizes: 0, interventions: mean}",
        std::move(settings));
  }

  static std::vector<const Pair*> averaged(const Plan& plan, const Condition& condition) {
    std::vector<const Pair*> pairs;
    for (const Index<Sample> sample : plan.means[condition.means.value()].samples)
      pairs.append_range(plan.samples[sample].pairs);
    return pairs;
  }
};

TEST_F(RowsOfMeans, AreEnoughInEachGroupAndHaveNoEvaluatedPrompt) {
  // Each pair is there twice, and once more the other way round.
  const std::vector<Pair> distinct = random_pairs({.count = 150, .groups = 3});
  std::vector<Pair> pairs = distinct;
  for (Pair pair : distinct) {
    pairs.push_back(pair);
    std::swap(pair.clean, pair.corrupted);
    pairs.push_back(pair);
  }
  for (const std::string_view over : {"clean", "corrupted"}) {
    const Plan plan = plan_for(
        pairs, {"examples={evaluate: 30}", "seeds=[0, 1, 2, 3]", std::format("datasets.mean_over={}", over)});
    for (const Condition& condition : plan.conditions) {
      std::set<std::vector<Token>> evaluated;
      for (const Pair* pair : plan.samples[condition.sample].pairs) evaluated.insert(pair->clean);
      std::map<std::string, std::set<std::vector<Token>>> groups;
      for (const Pair* pair : averaged(plan, condition)) {
        EXPECT_FALSE(evaluated.contains(over == "clean" ? pair->clean : pair->corrupted));
        groups[pair->group].insert(pair->clean);
      }
      ASSERT_EQ(groups.size(), 3);
      for (const auto& [name, prompts] : groups) EXPECT_GE(prompts.size(), kFewestHeldOutRows);
      EXPECT_FALSE(plan.means[condition.means.value()].small_own_group);
    }
  }
}

TEST_F(RowsOfMeans, ForDiscoveryHaveEvaluatedPromptsOnlyIfASmallGroupHasNoOthers) {
  const std::vector<Pair> pairs = random_pairs({.count = 200, .shared_starts = false, .groups = 0});
  // For each seed: how many rows the means of discovery average, and how many of those are evaluated.
  const auto counts = [&](std::size_t rows, std::size_t in_own_file, const std::string& examples) {
    Settings settings{"circuits={method: eap, against: mean}", "interventions=patching", "seeds=[0, 1]",
                      "examples=" + examples};
    if (in_own_file > 0) {
      write("train.jsonl", as_json_lines(std::span(pairs).last(in_own_file)));
      settings.emplace_back("datasets.discover_path=train.jsonl");
    }
    const Plan plan = plan_for({std::from_range, std::span(pairs).first(rows)}, settings);
    std::vector<std::pair<std::size_t, std::size_t>> by_seed;
    for (const Cell& cell : plan.cells) {
      const ScoreSource& scores = plan.scores[plan.main_trial(cell).ranked()->scores];
      auto& [all, evaluated] = by_seed.emplace_back();
      for (const Index<Sample> sample : plan.means[scores.discovered()->means.value()].samples) {
        all += plan.samples[sample].pairs.size();
        evaluated += shared_rows(plan.samples[sample], plan.evaluated_rows(cell));
      }
    }
    return by_seed;
  };
  const auto twice = [](std::size_t all, std::size_t evaluated) {
    return std::vector(2, std::pair(all, evaluated));
  };
  EXPECT_EQ(counts(140, 0, "{discover: 30, evaluate: 70}"), twice(30, 0));
  EXPECT_EQ(counts(140, 30, "{discover: 30, evaluate: 100}"), twice(30, 0));
  EXPECT_EQ(counts(140, 0, "{discover: 60, evaluate: 80}"), twice(60, 0));
  EXPECT_EQ(counts(100, 0, "{discover: 10, evaluate: 90}"), twice(20, 20));
}

TEST_F(RowsOfMeans, CountAPromptOnceHoweverManyCorruptionsItHas) {
  const std::vector<Pair> distinct =
      random_pairs({.count = 60, .min_length = 9, .max_length = 9, .shared_starts = false, .groups = 0});
  std::vector<Pair> pairs = distinct;
  for (std::size_t row = 0; row < pairs.size(); ++row) pairs[row].clean = distinct[row % 6].clean;
  EXPECT_EQ(plan_for(pairs, {"examples=all"}).means[{0}].small_own_group, 6);
}

TEST_F(RowsOfMeans, AreHeldOutOfASmallGroupThatIsWrittenManyTimes) {
  const std::vector<Pair> distinct = random_pairs({.count = 40, .shared_starts = false, .groups = 0});
  std::vector<Pair> pairs;
  for (int copy = 0; copy < 10; ++copy) pairs.append_range(distinct);
  const Plan plan = plan_for(pairs, {"examples={evaluate: 50}"});
  EXPECT_EQ(plan.means[{0}].small_own_group, std::nullopt);
}

TEST_F(RowsOfMeans, AreSharedBySeedsAndRunOnePrompt) {
  const Plan plan =
      plan_for(random_pairs({.count = 1000, .groups = 0}), {"examples={evaluate: 4}", "seeds=[0, 1, 2, 3]"});
  EXPECT_LT(plan.means.size(), 4);
  const Sample& held_out = plan.samples[plan.means[{0}].samples.front()];
  for (const Pair& pair : plan.blocks[held_out.blocks.front().block].pairs_to_run())
    EXPECT_EQ(pair.corrupted, pair.clean);
}

TEST_F(RowsOfMeans, AreTheEvaluatedOnesOnlyIfThereAreTooFewOthers) {
  const auto means_of = [&](std::size_t rows, const std::string& examples) {
    const Plan plan = plan_for(random_pairs({.count = rows, .shared_starts = false, .groups = 0}),
                               {"examples=" + examples});
    return std::pair(averaged(plan, plan.conditions[{0}]).size(), plan.means[{0}].small_own_group);
  };
  using ::testing::Pair;
  EXPECT_THAT(means_of(12, "all"), Pair(12, 12));
  EXPECT_THAT(means_of(60, "all"), Pair(60, std::nullopt));
  EXPECT_THAT(means_of(12, "{evaluate: 8}"), Pair(12, 12));
  EXPECT_THAT(means_of(12, "{evaluate: 7}"), Pair(5, std::nullopt));
  EXPECT_THAT(means_of(100, "{evaluate: 90}"), Pair(100, std::nullopt));
  EXPECT_THAT(means_of(100, "{evaluate: 40}"), Pair(40, std::nullopt));
}

}  // namespace
}  // namespace circuitsweep::testing
