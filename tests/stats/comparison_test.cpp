#include "stats/comparison.h"

#include <gmock/gmock.h>

#include <cmath>

#include "base/random.h"
#include "stats/bootstrap_of.h"
#include "stats/overlap.h"

namespace circuitsweep {
namespace {

BySeed constant(double value) { return {bootstrap_of(2).mean(std::vector{value, value})}; }

TEST(Comparison, PairedDifferencesCoverTheTruthThoughRowsVaryFarMore) {
  constexpr int kTrials = 1000;
  const Bootstrap rows = bootstrap_of(96);
  Random random(1);
  int covered = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<double> a;
    std::vector<double> b;
    for (int row = 0; row < 96; ++row) {
      b.push_back(100 * random.uniform());
      a.push_back(b.back() + random.uniform());
    }
    const Estimate difference = paired_difference({rows.mean(a)}, {rows.mean(b)});
    ASSERT_LT(difference.high - difference.low, 0.2);
    covered += difference.low <= 0.5 && 0.5 <= difference.high ? 1 : 0;
  }
  EXPECT_NEAR(covered, 0.95 * kTrials, 0.02 * kTrials);
}

TEST(Comparison, CountsRandomCircuitsThatTieAgainstTheCircuit) {
  const RandomBaseline result =
      against_random(constant(0.5), std::vector{constant(0), constant(0.25), constant(0.5)});
  EXPECT_EQ(result.p_value, 0.5);
  EXPECT_EQ(result.mean, 0.25);
  EXPECT_EQ(result.sd, 0.25);
  EXPECT_EQ(result.max, 0.5);
  EXPECT_EQ(result.gap.value, 0.25);
  EXPECT_LT(result.gap.low, 0.25);  // from the spread of the draws alone
}

TEST(Comparison, TransferTakesTheSizeOfTheOffTaskScore) {
  const Transfer result = transfer(constant(0.75), {bootstrap_of(3, 7).mean(std::vector(3, -0.25))});
  EXPECT_EQ(result.drop.value, 1);
  EXPECT_EQ(result.specificity.low, 3);
}

TEST(SetOverlap, HasTheUsualIndices) {
  const Overlap both = overlap({std::vector{1U, 64U, 99U}, 100}, {std::vector{2U, 64U}, 100}, 12);
  EXPECT_EQ(both.jaccard(), 0.25);
  EXPECT_EQ(both.dice(), 0.4);
  EXPECT_EQ(both.shared_by_chance(), 0.5);
}

TEST(SetOverlap, SpearmanAveragesTiedRanks) {
  const auto ranks = [](const std::vector<double>& values) { return unit_ranks(values); };
  // Pearson's r of 1, 2.5, 2.5, 4 and 1, 2, 3, 4.
  EXPECT_NEAR(spearman(ranks({0, 5, 5, 9}), ranks({1, 2, 3, 40})).value_or(0), std::sqrt(0.9), 1e-12);
  EXPECT_NEAR(spearman(ranks({3, 1, 2}), ranks({-9, 7, 0})).value_or(0), -1, 1e-12);
  EXPECT_FALSE(spearman(ranks({1, 1}), ranks({1, 2})));
}

}  // namespace
}  // namespace circuitsweep
