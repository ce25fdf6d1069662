#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/random.h"
#include "stats/bootstrap_of.h"
#include "stats/faithfulness.h"

namespace circuitsweep {
namespace {

using Values = std::vector<double>;

// Under patching, where the empty circuit is the corrupted run and the full one the clean run.
Terms patched(const Bootstrap& rows, const Values& clean, const Values& corrupt, const Values& raw) {
  const Resampled full = rows.mean(clean);
  const Resampled empty = rows.mean(corrupt);
  return {full, empty, empty, full, rows.mean(raw)};
}

// Enough pairs for a verdict.
constexpr std::size_t kEnough = 32;

// These values in turn, for kEnough rows.
Values cycled(const Values& values) {
  Values all;
  while (all.size() < kEnough) all.append_range(values);
  return all;
}

Terms exactly(double score) {
  const auto constant = [](double value) {
    Resampled mean = bootstrap_of(kEnough).mean(Values(kEnough));
    std::ranges::fill(mean.replicates, mean.value = value);
    return mean;
  };
  return {constant(1), constant(0), constant(0), constant(1), constant(score)};
}

ScoredSize at(double fraction, const Terms& terms) { return {fraction, resampled_score(terms).value()}; }

double normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
  return radius * std::cos(2 * std::numbers::pi * random.uniform());
}

// Logit differences of 3 and -3 on average, which vary together from row to row, and a circuit between them.
Terms simulated(const Bootstrap& rows, std::size_t count, double true_score, Random& random) {
  Values clean(count);
  Values corrupt(count);
  Values raw(count);
  for (std::size_t i = 0; i < count; ++i) {
    const double ease = normal(random);
    clean[i] = 3 + ease + normal(random) / 2;
    corrupt[i] = -3 - ease - std::log(1 - random.uniform()) - 1;
    raw[i] = corrupt[i] + true_score * (clean[i] - corrupt[i]) + normal(random);
  }
  return patched(rows, clean, corrupt, raw);
}

Faithfulness judge(const Terms& terms, double threshold = 0.7) {
  return faithfulness(terms, {.threshold = threshold});
}
int covers(const Estimate& estimate, double truth) {
  return static_cast<int>(estimate.low <= truth && truth <= estimate.high);
}
double width(const Estimate& estimate) { return estimate.high - estimate.low; }

TEST(Bootstrap, GivesTheMeanAndTheNormalInterval) {
  Values values(400, 1);
  std::fill_n(values.begin(), 200, 3);
  const Estimate mean = estimate(bootstrap_of(400).mean(values));
  EXPECT_EQ(mean.value, 2);
  EXPECT_NEAR(mean.low, 2 - 1.96 / 20, 0.012);
  EXPECT_NEAR(mean.high, 2 + 1.96 / 20, 0.012);
  EXPECT_EQ(bootstrap_of(400).mean(values).replicates, bootstrap_of(400).mean(values).replicates);
  EXPECT_EQ(bootstrap_of(3).mean(Values{1e17, -1e17, 3}).value, 1);  // summed in order
}

TEST(Bootstrap, DrawsEachResampleInTurnFromTheRowsOwnSeed) {
  const Values values{1, 10, 100, 1000, 10'000};
  const Resampled mean = bootstrap_of(values.size()).mean(values);
  Random random(mean.rows);
  for (const double replicate : mean.replicates) {
    double sum = 0;
    for (std::size_t draw = 0; draw < values.size(); ++draw) sum += values[random.below(values.size())];
    ASSERT_EQ(replicate, sum / 5);
  }
}

TEST(Bootstrap, EndsAreOrderStatistics) {
  Random random(1);
  Resampled statistic{0, Values(kResamples)};
  for (double& replicate : statistic.replicates) replicate = normal(random);
  const Estimate interval = estimate(statistic);
  std::ranges::sort(statistic.replicates);
  EXPECT_EQ(interval.low, statistic.replicates[24]);
  EXPECT_EQ(interval.high, statistic.replicates[kResamples - 25]);
  std::fill_n(statistic.replicates.begin(), 25, NAN);
  EXPECT_EQ(estimate(statistic).high, INFINITY);
}

TEST(Faithfulness, FollowsTheThreeDefinitionsUnclamped) {
  const Bootstrap rows = bootstrap_of(kEnough);
  const auto around = [&](double mean) { return rows.mean(cycled({mean - 0.01, mean + 0.01})); };
  const Terms terms{
      .clean = around(4), .corrupt = around(-4), .empty = around(1), .full = around(2), .raw = around(2.5)};
  const Faithfulness result = judge(terms);
  EXPECT_NEAR(result.score->value, 1.5, 1e-12);
  EXPECT_NEAR(result.score_vs_corrupt->value, 0.8125, 1e-12);
  EXPECT_NEAR(result.ratio->value, 0.625, 1e-12);
  EXPECT_NEAR(width(*result.score), 0, 1e-12);  // paired: what the terms share cancels
  EXPECT_EQ(status_text(result.status), "ok");
  EXPECT_EQ(result.ruling.verdict, Verdict::Met);
  EXPECT_EQ(faithfulness(terms, {.criterion = Criterion::ScoreVsCorrupt, .threshold = 0.7}).ruling.verdict,
            Verdict::Met);
  EXPECT_EQ(faithfulness(terms, {.criterion = Criterion::ScoreVsCorrupt, .threshold = 0.9}).ruling.verdict,
            Verdict::NotMet);
  EXPECT_EQ(faithfulness(terms, {.criterion = Criterion::Ratio, .threshold = 0.7}).ruling.verdict,
            Verdict::NotMet);
}

TEST(Faithfulness, BandsAndVerdictsIncludeTheirLowerBound) {
  for (const auto& [score, band] : {std::pair{0.85, Band::Strong},
                                    {0.84, Band::Moderate},
                                    {0.7, Band::Moderate},
                                    {0.5, Band::Weak},
                                    {0.49, Band::Poor}}) {
    EXPECT_EQ(judge(exactly(score)).band, band);
    EXPECT_EQ(judge(exactly(score)).ruling.verdict, score >= 0.7 ? Verdict::Met : Verdict::NotMet);
  }
}

TEST(Faithfulness, IsInconclusiveWithoutEvidence) {
  const Bootstrap rows = bootstrap_of(kEnough);
  EXPECT_EQ(judge(patched(rows, cycled({1}), cycled({0}), cycled({0.2, 1.2, 0.4, 1.1}))).ruling.verdict,
            Verdict::Inconclusive);
  EXPECT_EQ(judge(patched(bootstrap_of(1), {1}, {0}, {1})).score->low, -INFINITY);

  const Values clean = cycled({4.1, 2.07, 3.71, 2.13});  // corruption has no clear effect
  const Faithfulness full = judge(patched(rows, clean, cycled({3}), clean));
  EXPECT_EQ(full.score->low, 1);
  EXPECT_EQ(full.ruling.verdict, Verdict::Inconclusive);
  EXPECT_EQ(full.ruling.note, kUnclearDenominator);
}

TEST(Faithfulness, AVanishingDenominatorLeavesOnlyThatScoreEmpty) {
  const Bootstrap rows = bootstrap_of(2);
  const Faithfulness flat = judge(patched(rows, {100, 100}, {100.00009, 100.00009}, {50, 50}));
  EXPECT_EQ(flat.status, ScoreStatus::Degenerate);
  EXPECT_FALSE(flat.score);
  EXPECT_EQ(flat.ruling.verdict, Verdict::None);
  EXPECT_EQ(flat.ratio->value, 0.5);
  EXPECT_TRUE(judge(patched(rows, {100, 100}, {100.00011, 100.00011}, {50, 50})).score);

  const Faithfulness kl = judge(patched(rows, {0, 0}, {2, 2}, {2, 2}));
  EXPECT_EQ(kl.status, ScoreStatus::Ok);
  EXPECT_FALSE(std::signbit(kl.score->value));
  EXPECT_FALSE(kl.ratio);
}

TEST(Faithfulness, OneBadExampleFailsTheCellItsSummaryAndItsCurve) {
  for (const double bad : {NAN, INFINITY}) {
    const Terms terms = patched(bootstrap_of(2), {1, 1}, {0, 0}, {1, bad});
    EXPECT_EQ(judge(terms).status, ScoreStatus::NotFinite);
    const Faithfulness summary = faithfulness(std::vector{exactly(1), terms}, {.threshold = 0.7});
    EXPECT_EQ(summary.status, ScoreStatus::NotFinite);
    EXPECT_FALSE(summary.score || summary.ratio);
    EXPECT_FALSE(resampled_score(terms));
  }
}

TEST(Seeds, GiveTheMeanTheSpreadAndAnIntervalAcrossThem) {
  const Faithfulness summary =
      faithfulness(std::vector{exactly(0.6), exactly(0.8), exactly(1)}, {.threshold = 0.7});
  EXPECT_NEAR(summary.score->value, 0.8, 1e-12);
  EXPECT_NEAR(*summary.score_sd, 0.2, 1e-12);
  EXPECT_EQ(summary.ruling.verdict, Verdict::Inconclusive);
  EXPECT_FALSE(judge(exactly(1)).score_sd);
}

TEST(Seeds, RepeatingTheSameRowsDoesNotNarrowTheInterval) {
  Random random(2);
  const Terms terms = simulated(bootstrap_of(50), 50, 0.7, random);
  const Faithfulness summary = faithfulness(std::vector(10, terms), {.threshold = 0.7});
  EXPECT_NEAR(width(*summary.score), width(*judge(terms).score), 1e-12);
}

TEST(Areas, AreTrapezoidsOverTheSizeFraction) {
  std::vector<ScoredSize> useless;
  for (const double fraction : {1.0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5}) {
    useless.push_back(at(fraction, exactly(fraction == 1 ? 1 : 0)));
  }
  EXPECT_NEAR(area_under(useless, Area::Score).value, 0.25, 1e-12);  // MIB's figures for a random circuit
  EXPECT_NEAR(area_under(useless, Area::Distance).value, 0.749, 1e-12);

  const std::vector overshoot{at(0, exactly(0)), at(0.2, exactly(2)), at(1, exactly(1))};
  EXPECT_NEAR(area_under(overshoot, Area::Score).value, 1.4, 1e-12);
  EXPECT_NEAR(area_under(overshoot, Area::Distance).value, 0.6, 1e-12);
}

TEST(Coverage, IntervalsHoldTheTruth95TimesIn100) {
  constexpr int kTrials = 2000;
  constexpr std::size_t kRows = 128;
  Random random(3);
  int score = 0;
  int ratio = 0;
  int cpr = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Bootstrap rows = bootstrap_of(kRows, trial);
    const Terms terms = simulated(rows, kRows, 0.7, random);
    const Faithfulness result = judge(terms);
    score += covers(*result.score, 0.7);
    ratio += covers(*result.ratio, 0.4);
    const std::vector curve{at(0, simulated(rows, kRows, 0.1, random)), at(1, terms)};
    cpr += covers(estimate(area_under(curve, Area::Score)), 0.4);
  }
  RecordProperty("covered", std::to_string(score) + " " + std::to_string(ratio) + " " + std::to_string(cpr));
  for (const int covered : {score, ratio, cpr}) EXPECT_NEAR(1.0 * covered / kTrials, 0.95, 0.02);
}

// Resampling in two stages counts the rows' noise twice, and few seeds understate their own spread.
TEST(Coverage, IntervalsOverFiveSeedsAreNearIt) {
  constexpr int kTrials = 1000;
  constexpr std::size_t kRows = 64;
  Random random(4);
  int covered = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<Terms> seeds;
    seeds.reserve(5);
    for (int seed = 0; seed < 5; ++seed) {
      seeds.push_back(simulated(bootstrap_of(kRows, std::int64_t{kRows} * (5 * trial + seed)), kRows,
                                0.7 + 0.02 * normal(random), random));
    }
    covered += covers(*faithfulness(seeds, {.threshold = 0.7}).score, 0.7);
  }
  RecordProperty("covered", covered);
  EXPECT_NEAR(1.0 * covered / kTrials, 0.95, 0.03);
}

}  // namespace
}  // namespace circuitsweep
