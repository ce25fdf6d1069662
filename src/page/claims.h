#pragma once

#include <array>
#include <cstddef>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "page/run.h"

// Decides what a run's numbers allow one to claim about each circuit (docs/report.md).
namespace circuitsweep::page {

inline constexpr double kLeastSpecificity = 2;  // the ratio of the on-task score to the off-task score

enum class TestKind { CircuitOnly, PatchingIn, Knockout };
inline constexpr auto kTestKinds = std::to_array<Named<TestKind>>({{"circuit only", TestKind::CircuitOnly},
                                                                   {"patching-in", TestKind::PatchingIn},
                                                                   {"necessity", TestKind::Knockout}});
TestKind kind_of(Intervention intervention);

// One intervention on one circuit. The verdict of the test is that of its row.
struct Test {
  const Row* row = nullptr;
  const BaselineRow* random = nullptr;  // null if the job drew no random circuits, or empty ones
  TestKind kind = TestKind::CircuitOnly;
  // For a circuit-only pass, where these two criteria lie, whichever criterion the job chose.
  ThresholdSide as_score = ThresholdSide::None;
  ThresholdSide as_ratio = ThresholdSide::None;

  // Whether the circuit is clearly ahead of random circuits, and they do not reach the threshold themselves.
  bool beats_random() const {
    return random != nullptr && random->gap.low > 0 && random->random_mean < row->run->threshold;
  }
};

// The same circuit on a control dataset, with the verdict on its specificity.
struct Control {
  const TransferRow* row = nullptr;
  Ruling ruling;
};

enum class Conclusion {
  Sufficient,     // every circuit-only pass met the threshold
  DependsOnTest,  // some circuit-only passes met it
  PatchesIn,      // there was no circuit-only pass, but patching-in met it and beat random circuits
  NotSufficient,
  Inconclusive,
  Open,     // no test that was run can show sufficiency
  NoClaim,  // the model cannot do the task
  NoScore,
};

// The reasons for caution. verdict_section.cpp explains each.
enum class Flag { TestsDisagree, RatioDisagrees, NoBaseline, LikeRandom, SharedRows, WholeGraph };

enum class Property { Sufficiency, Necessity, Specificity };

// What can be said of one circuit, at one size, in one experiment. Each intervention finds a different
// `smallest` circuit, so each of those is a separate claim.
struct Claim {
  std::vector<Test> tests;                    // at least one, with the circuit-only passes first
  std::vector<Control> controls;              // for every test
  std::vector<const MinimalityRow*> members;  // for the first test
  Conclusion conclusion = Conclusion::Open;
  std::set<Flag> flags;
  std::vector<Property> untested;

  const Row& row() const { return *tests.front().row; }
  const Control* worst_control() const;  // decides specificity; null if there is no control dataset
};

// The claims for the sizes of one circuit of the job, at one level and under one ranking.
struct SeriesClaims {
  std::vector<Claim> claims;  // from the least size up
  std::size_t featured_index = 0;

  // The claim that the overview shows. It is the first test's `smallest`, or else the least size that meets
  // that test, or else the size that scores best. The whole graph is featured only if there is nothing else.
  const Claim& featured() const { return claims[featured_index]; }
};

// One model on one dataset, under one metric, in one run.
struct Experiment {
  const Row* row = nullptr;  // its first row that was measured, or else its first row
  std::vector<SeriesClaims> series;
  std::vector<std::string> caveats;
};

std::vector<Experiment> judge_experiments(const Runs& runs);

inline auto all_claims(const std::vector<Experiment>& experiments) {
  return experiments | std::views::transform(&Experiment::series) | std::views::join |
         std::views::transform(&SeriesClaims::claims) | std::views::join;
}

// Says where the threshold came from. A threshold is suspect unless the job stated it before its first run.
std::string threshold_history(const Run& run);
bool is_threshold_suspect(const Run& run);

}  // namespace circuitsweep::page
