#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "page/runs.h"

// What a run's numbers allow one to claim (docs/report.md).
namespace circuitsweep::page {

inline constexpr double kLargeShare = 0.25;     // of the metric left with no circuit, or of rows got wrong
inline constexpr double kLeastSpecificity = 2;  // on-task to off-task

enum class Verdict { None, Met, NotMet, Inconclusive };
enum class TestKind { CircuitOnly, PatchingIn, Knockout };

// One intervention on one circuit.
struct Test {
  const Row* row = nullptr;     // of summary.csv
  const Row* random = nullptr;  // of baselines.csv, or none
  TestKind kind = TestKind::CircuitOnly;
  Verdict verdict = Verdict::None;  // by criterion()
  Verdict as_score = Verdict::None;
  Verdict as_share = Verdict::None;  // of the full model; for a circuit-only pass alone

  // Under a knockout the other two criteria measure what is kept, not what is lost.
  std::string criterion() const { return kind == TestKind::Knockout ? "score" : row->run->criterion; }
  // Clearly, and without random circuits reaching the threshold themselves.
  bool beats_random() const {
    return random != nullptr && random->number("gap_low") > 0 &&
           random->number("random_mean") < row->run->threshold;
  }
};

struct Control {
  const Row* row = nullptr;  // of transfer.csv
  Verdict verdict = Verdict::None;
};

enum class Conclusion {
  Sufficient,     // every circuit-only pass met the threshold
  DependsOnTest,  // some did
  PatchesIn,      // none was run; patching-in met it, and beat random circuits
  NotSufficient,
  Inconclusive,
  Open,     // no test that was run can show sufficiency
  NoClaim,  // the model cannot do the task
  NoScore,
};

enum class Flag { TestsDisagree, ShareDisagrees, NoBaseline, LikeRandom, SharedRows, WholeGraph };

// One circuit, of one size, on one task. Each intervention finds its own `smallest`, which is a claim apart.
struct Claim {
  std::vector<Test> tests;        // the circuit-only passes first; at least one
  std::vector<Control> controls;  // under each test
  Rows members;                   // of minimality.csv, under the first test
  Conclusion conclusion = Conclusion::Open;
  std::vector<Flag> flags;
  std::vector<std::string_view> open;  // of sufficiency, necessity and specificity: those not tested

  const Row& row() const { return *tests.front().row; }
  const Control* worst_control() const;  // it decides specificity; none without a control task
};

// The sizes of one circuit of the job, at one level and under one ranking.
struct Series {
  std::vector<Claim> claims;  // from the least size up
  // The first test's `smallest`; else the least size that meets that test; else the one that scores best. The
  // whole graph is featured only where there is nothing else.
  std::size_t featured = 0;

  const Claim& claim() const { return claims[featured]; }
};

// One model, dataset and metric of one run.
struct Task {
  const Row* row = nullptr;  // any of its rows, with a score if there is one
  bool control = false;
  std::vector<Series> series;
  std::vector<std::string> caveats;
};

Verdict judge(const Estimate& estimate, double threshold);
TestKind kind_of(const Row& row);
std::vector<Task> judge_tasks(const Runs& runs);

// Says where the threshold came from. It is suspect if it was not fixed, by the job, before the first run.
std::string threshold_history(const Run& run);
bool is_threshold_suspect(const Run& run);

std::string_view text_of(Verdict verdict);
std::string_view text_of(TestKind kind);
std::string_view text_of(Conclusion conclusion);
std::string_view text_of(Flag flag);
std::string_view explanation(Flag flag);

}  // namespace circuitsweep::page
