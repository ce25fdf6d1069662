#include "stats/verdict.h"

#include <gmock/gmock.h>

#include <cmath>
#include <format>
#include <numbers>
#include <ranges>

#include "base/random.h"
#include "stats/bootstrap_of.h"
#include "stats/faithfulness.h"

namespace circuitsweep::verdict_test {
namespace {

using ::testing::HasSubstr;

constexpr double kThreshold = 0.7;

// Findings that meet the threshold.
Findings sound(Estimate tested = {0.8, 0.7, 0.9}) {
  return {.task = {true, kFewestPairs}, .tested = tested, .denominator = {{2, 1, 3}}, .above_chance = true};
}

Verdict verdict(const Findings& findings) { return decide_verdict(findings, kThreshold).verdict; }

TEST(Verdicts, NeedTheWholeIntervalOnOneSideAndAClearDenominator) {
  EXPECT_EQ(verdict(sound()), Verdict::Met);
  EXPECT_EQ(verdict(sound({0.8, 0.69, 0.9})), Verdict::Inconclusive);
  EXPECT_EQ(verdict(sound({0.6, 0.5, 0.7})), Verdict::Inconclusive);
  EXPECT_EQ(verdict(sound({0.6, 0.5, 0.69})), Verdict::NotMet);
  EXPECT_EQ(verdict(sound({0.9, -INFINITY, INFINITY})), Verdict::Inconclusive);
  EXPECT_EQ(verdict(sound({NAN})), Verdict::None);
  Findings findings = sound();
  findings.denominator = {1, 0, 2};
  EXPECT_EQ(verdict(findings), Verdict::Inconclusive);
  findings.denominator = {-1, -2, -0.1};
  EXPECT_EQ(verdict(findings), Verdict::Met);
}

TEST(Verdicts, NeedACapableModelEnoughPairsAndACircuitAboveChance) {
  for (const Estimate tested : {Estimate{0.8, 0.7, 0.9}, Estimate{0.1, 0, 0.2}}) {
    Findings findings = sound(tested);
    findings.above_chance = false;
    EXPECT_EQ(verdict(findings), tested.value > kThreshold ? Verdict::Inconclusive : Verdict::NotMet);
    findings = sound(tested);
    findings.task.distinct_pairs = 19;
    EXPECT_EQ(verdict(findings), Verdict::Inconclusive);
    EXPECT_THAT(decide_verdict(findings, kThreshold).note, HasSubstr("19 of the 20"));
    findings.task.capable = false;
    EXPECT_EQ(verdict(findings), Verdict::NoClaim);
  }
}

TEST(Verdicts, TooFewPairsDoNotShowThatAModelCannotDoATask) {
  EXPECT_EQ(is_capable({0.4, -0.5, 2}, Metric::LogitDiff, 0, 20), false);
  EXPECT_EQ(is_capable({0.4, -0.5, 2}, Metric::LogitDiff, 0, 3), std::nullopt);
  EXPECT_EQ(is_capable({0.4, 0.1, 2}, Metric::LogitDiff, 0, 3), true);
  EXPECT_EQ(is_capable({0.4, 0.1, 0.7}, Metric::Accuracy, 0.5, 3), false);
  EXPECT_EQ(is_capable({0, 0, 0}, Metric::Kl, 0, 20), std::nullopt);
}

TEST(Verdicts, UnderLogProbTakeTheCorruptedPromptsForChance) {
  const auto rows = std::views::iota(0, 30);
  const Bootstrap bootstrap = bootstrap_of(rows.size());
  const auto around = [&](double level) {
    const auto value = [&](int row) { return level - 0.1 * (row % 3); };
    return bootstrap.mean(std::vector(std::from_range, rows | std::views::transform(value)));
  };
  const auto judged = [&](double corrupt, double raw) {
    return faithfulness(Terms{around(-1), around(corrupt), around(-20), around(-1), around(raw)},
                        {.metric = Metric::LogProb, .threshold = kThreshold});
  };
  EXPECT_EQ(judged(-5, -2).ruling.verdict, Verdict::Met);
  EXPECT_FALSE(judged(-5, -2).ratio);
  EXPECT_EQ(judged(-5, -6).findings.above_chance, false);
  EXPECT_EQ(judged(-5, -6).ruling.verdict, Verdict::Inconclusive);
  EXPECT_EQ(judged(-0.5, -2).ruling.verdict, Verdict::NoClaim);
}

TEST(Verdicts, AreQualifiedButNotChanged) {
  const Intervention restore{Fill::Clean, true};
  const auto note = [](Intervention intervention, const Qualifiers& qualifiers) {
    const Ruling ruling = qualified({.verdict = Verdict::Met}, intervention, qualifiers);
    EXPECT_EQ(ruling.verdict, Verdict::Met);
    return ruling.note;
  };
  EXPECT_EQ(note({}, {.search_pairs = 20}), "");
  EXPECT_EQ(note({}, {.shares_rows = true, .whole_graph = true}), "rows not held out; the whole graph");
  EXPECT_THAT(note(restore, {}), HasSubstr("no random circuits"));
  EXPECT_EQ(note(restore, {.has_random_circuits = true}), "");
  EXPECT_THAT(note({}, {.search_pairs = 7}), HasSubstr("few distinct pairs (7)"));
  EXPECT_THAT(note({Fill::Mean}, {.small_own_group = 6}), HasSubstr("group of only 6"));
}

TEST(RowError, ShowsErrorsThatCancelInTheScore) {
  const std::vector<double> empty{0, 1};
  const std::vector<double> full{2, 3};
  EXPECT_EQ(row_error(std::vector<double>{3, 2}, empty, full), 0.5);
  EXPECT_EQ(row_error(full, empty, full), 0);
  EXPECT_EQ(row_error(empty, empty, full), 1);
  EXPECT_FALSE(row_error(empty, full, full));
  EXPECT_FALSE(row_error(std::vector<double>{1, NAN}, empty, full));
}

TEST(Copies, GiveTheIntervalOfTheDistinctPairs) {
  const std::vector<double> values{1, 10, 100, 1000};
  const std::vector<PairId> pairs{7, 7, 7, 9};
  const Resampled mean = Bootstrap(std::vector<std::int64_t>{0, 1, 2, 3}, pairs).mean(values);
  EXPECT_EQ(mean.value, 1111.0 / 4);
  EXPECT_THAT(mean.replicates, ::testing::Each(::testing::AnyOf(37, 1111.0 / 4, 1000)));
  EXPECT_EQ(mean.pairs->size(), 2);
}

double normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
  return radius * std::cos(2 * std::numbers::pi * random.uniform());
}

struct Design {
  std::size_t distinct = 0;     // pairs in the file, from a population in which the score is 0.7
  std::size_t most_copies = 0;  // each is written from 1 to this many times
  std::size_t drawn = 0;        // rows that a seed evaluates; 0 for all
  int seeds = 1;
};

struct SimulatedRow {
  std::int64_t row = 0;
  PairId pair = 0;
  double clean = 0;
  double corrupt = 0;
  double raw = 0;
};

std::vector<SimulatedRow> simulated_file(const Design& design, Random& random) {
  std::vector<SimulatedRow> file;
  for (PairId pair = 0; pair < design.distinct; ++pair) {
    const double ease = normal(random);
    const double clean = 3 + ease + normal(random) / 2;
    const double corrupt = -4 - ease - std::log(1 - random.uniform());
    const double raw = corrupt + 0.7 * (clean - corrupt) + normal(random);
    for (std::size_t copies = 1 + random.below(design.most_copies); copies > 0; --copies)
      file.push_back({std::ssize(file), pair, clean, corrupt, raw});
  }
  return file;
}

Terms terms_of(std::span<const SimulatedRow> rows) {
  const auto column = [&](auto field) {
    return std::vector(std::from_range, rows | std::views::transform(field));
  };
  const Bootstrap bootstrap(column(&SimulatedRow::row), column(&SimulatedRow::pair));
  const Resampled clean = bootstrap.mean(column(&SimulatedRow::clean));
  const Resampled corrupt = bootstrap.mean(column(&SimulatedRow::corrupt));
  return {clean, corrupt, corrupt, clean, bootstrap.mean(column(&SimulatedRow::raw))};
}

double coverage(const Design& design, int trials) {
  Random random(5);
  int covered = 0;
  for (int trial = 0; trial < trials; ++trial) {
    std::vector<SimulatedRow> file = simulated_file(design, random);
    std::vector<Resampled> scores;
    for (int seed = 0; seed < design.seeds; ++seed) {
      random.shuffle(file);
      const std::size_t drawn = design.drawn > 0 ? design.drawn : file.size();
      scores.push_back(resampled_score(terms_of(std::span(file).first(drawn))).value());
    }
    const Estimate score = estimate(mean_over_seeds(scores));
    covered += score.low <= 0.7 && 0.7 <= score.high ? 1 : 0;
  }
  const double rate = static_cast<double>(covered) / trials;
  ::testing::Test::RecordProperty(
      std::format("covered_{}_{}_{}", design.distinct, design.most_copies, design.seeds),
      std::to_string(rate));
  return rate;
}

TEST(Coverage, HoldsWithDuplicatedRows) {
  EXPECT_NEAR(coverage({.distinct = 64, .most_copies = 8}, 2000), 0.95, 0.02);
  EXPECT_NEAR(coverage({.distinct = 100, .most_copies = 50, .drawn = 256}, 1000), 0.95, 0.02);
}

TEST(Coverage, HoldsWhereSeedsDrawTheSamePairs) {
  EXPECT_NEAR(coverage({.distinct = 64, .most_copies = 20, .drawn = 128, .seeds = 3}, 1000), 0.95, 0.02);
  EXPECT_NEAR(coverage({.distinct = 80, .most_copies = 1, .drawn = 64, .seeds = 3}, 1000), 0.95, 0.02);
}

TEST(Coverage, HoldsFromTheFewestPairsUp) {
  for (const std::size_t distinct : {kFewestPairs, std::size_t{32}, std::size_t{256}}) {
    for (const std::size_t most_copies : {1, 8})
      EXPECT_NEAR(coverage({distinct, most_copies}, 2000), 0.95, 0.02) << distinct << ' ' << most_copies;
  }
  EXPECT_NEAR(coverage({.distinct = kFewestPairs, .most_copies = 1, .seeds = 3}, 1000), 0.95, 0.02);
}

// The two stages of resampling both count the rows' noise, which is all the noise that there is here.
TEST(Coverage, IsHighWhereSeedsDifferOnlyInTheirRows) {
  EXPECT_NEAR(coverage({.distinct = 2000, .most_copies = 1, .drawn = 32, .seeds = 3}, 1000), 0.98, 0.015);
}

TEST(Intervals, WidenOnFewPairsAndOnUnequalCopies) {
  const auto rank = [](double effective_pairs) {
    const auto ranks = std::views::iota(1, static_cast<int>(kResamples) + 1);
    return estimate({.replicates = {std::from_range, ranks}, .effective_pairs = effective_pairs}).low;
  };
  EXPECT_EQ(rank(256), 25);
  EXPECT_EQ(rank(20), 16);  // t is 2.093, and the normal tail beyond 2.147 is 1.59%
  EXPECT_EQ(rank(2), 1);
  const Bootstrap copies(std::vector<std::int64_t>{0, 1, 2, 3}, std::vector<PairId>{7, 7, 7, 9});
  EXPECT_DOUBLE_EQ(copies.mean(std::vector(4, 0.0)).effective_pairs, 16.0 / 10);
}

Resampled constant(double value) { return bootstrap_of(32).mean(std::vector(32, value)); }

TEST(Verdicts, SayWhyThereIsNoneBesideAScore) {
  const Terms kl{constant(0), constant(2), constant(2), constant(0), constant(0.1)};
  const Ruling ruling = faithfulness(kl, {.metric = Metric::Kl, .criterion = Criterion::Ratio}).ruling;
  EXPECT_EQ(ruling.verdict, Verdict::None);
  EXPECT_EQ(ruling.note, "the criterion `ratio` has no value");
}

TEST(Verdicts, SayWhereTheEmptyCircuitPassesToo) {
  const auto note = [](double empty, Criterion criterion) {
    const Terms terms{constant(4), constant(-4), constant(empty), constant(4), constant(4)};
    return faithfulness(terms, {.criterion = criterion, .threshold = kThreshold}).ruling.note;
  };
  EXPECT_EQ(note(3, Criterion::Ratio), "the empty circuit passes too");
  EXPECT_EQ(note(2, Criterion::Ratio), "");
  EXPECT_EQ(note(2, Criterion::ScoreVsCorrupt), "the empty circuit passes too");
  EXPECT_EQ(note(3, Criterion::Score), "");
}

}  // namespace
}  // namespace circuitsweep::verdict_test
