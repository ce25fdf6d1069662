#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "plan/labels.h"
#include "results/folder.h"
#include "stats/faithfulness.h"

// The row of each CSV file, with the list of its columns (base/columns.h). docs/results.md defines every
// column. To add a column, add a field and its line in `columns`, and set the field where the row is made. A
// field without a column does not compile. Users' scripts may count columns, so a new column goes last.
namespace circuitsweep {

inline constexpr Estimate kNoEstimate{kNoValue, kNoValue, kNoValue};

constexpr const auto& names_of(Verdict) { return kVerdicts; }
constexpr const auto& names_of(Band) { return kBands; }

// The columns that sweep.csv and summary.csv have in common. In summary.csv the numbers are means over the
// seeds, which is why even the counts are doubles. They are computed in summary.cpp.
struct Measures {
  double examples = kNoValue;
  double nodes = kNoValue;
  double edges = kNoValue;
  Estimate clean = kNoEstimate;
  double corrupt = kNoValue;
  double empty = kNoValue;
  double full = kNoValue;
  double raw = kNoValue;
  Estimate score = kNoEstimate;
  Estimate score_vs_corrupt = kNoEstimate;
  Estimate ratio = kNoEstimate;
  double threshold = kNoValue;
  Verdict verdict = Verdict::None;
  Band band = Band::None;
  std::optional<bool> capable;
  std::string status;
  double empty_keeps = kNoValue;
  double shared_rows = kNoValue;
  double incorrect = kNoValue;
  double count = kNoValue;
  std::string found_model;
  std::string found_dataset;
  std::string note;
  double row_error = kNoValue;
  double distinct_pairs = kNoValue;  // the least over the seeds
  std::optional<bool> above_chance;
  std::string dtype;
  double neurons = kNoValue;  // only at neuron level, where `edges` is empty

  TaskFindings task() const {
    if (std::isnan(distinct_pairs)) return {.capable = capable};
    return {capable, static_cast<std::size_t>(std::clamp(distinct_pairs, 0.0, 1e15))};
  }

  Estimate under(Criterion criterion) const {
    return by_criterion(criterion, score, score_vs_corrupt, ratio);
  }

  constexpr void columns(this auto& row, auto&& column) {
    column("n", row.examples);
    column("nodes", row.nodes);
    column("edges", row.edges);
    column("clean", row.clean.value);
    column("corrupt", row.corrupt);
    column("empty", row.empty);
    column("full", row.full);
    column("raw", row.raw);
    column("score", row.score.value);
    column("ci_low", row.score.low);
    column("ci_high", row.score.high);
    column("score_vs_corrupt", row.score_vs_corrupt.value);
    column("ratio", row.ratio.value);
    column("threshold", row.threshold);
    column("verdict", row.verdict);
    column("band", row.band);
    column("status", row.status);
    column("score_vs_corrupt_low", row.score_vs_corrupt.low);
    column("score_vs_corrupt_high", row.score_vs_corrupt.high);
    column("ratio_low", row.ratio.low);
    column("ratio_high", row.ratio.high);
    column("clean_low", row.clean.low);
    column("clean_high", row.clean.high);
    column("capable", row.capable);
    column("empty_keeps", row.empty_keeps);
    column("shared_rows", row.shared_rows);
    column("incorrect", row.incorrect);
    column("count", row.count);
    column("found_model", row.found_model);
    column("found_dataset", row.found_dataset);
    column("note", row.note);
    column("row_error", row.row_error);
    column("distinct", row.distinct_pairs);
    column("above_chance", row.above_chance);
    column("dtype", row.dtype);
    column("neurons", row.neurons);
  }
};

// Whether a circuit with these mean counts has no member. Pruning can leave a small circuit so, and it is
// then no baseline for another, nor is a random circuit of its size a baseline for it.
constexpr bool is_empty_circuit(Level level, double nodes, double edges) {
  return (level == Level::Edge ? edges : nodes) < 1;
}

struct SweepRow : CellLabels, Measures {
  static constexpr std::string_view kFile = output::kSweep;

  constexpr void columns(this auto& row, auto&& column) {
    row.CellLabels::columns(column);
    row.Measures::columns(column);
  }
};

struct SummaryRow : SummaryLabels, Measures {
  static constexpr std::string_view kFile = output::kSummary;
  std::size_t seeds = 0;
  double dropped = kNoValue;
  double score_sd = kNoValue;

  constexpr void columns(this auto& row, auto&& column) {
    row.SummaryLabels::columns(column);
    column("seeds", row.seeds);
    column("dropped", row.dropped);
    column("sd", row.score_sd);
    row.Measures::columns(column);
  }
};

struct MapRow : MapLabels {
  static constexpr std::string_view kFile = output::kMapTable;

  std::string token;
  std::size_t examples = 0;
  double clean = kNoValue;
  double corrupt = kNoValue;
  double raw = kNoValue;
  Estimate score = kNoEstimate;
  std::string status;
  std::string note;

  constexpr void columns(this auto& row, auto&& column) {
    row.MapLabels::columns(column);
    column("token", row.token);
    column("n", row.examples);
    column("clean", row.clean);
    column("corrupt", row.corrupt);
    column("raw", row.raw);
    column("score", row.score.value);
    column("ci_low", row.score.low);
    column("ci_high", row.score.high);
    column("status", row.status);
    column("note", row.note);
  }
};

// The three columns NAME, NAME_low and NAME_high.
constexpr void estimate_columns(auto& column, const std::string& name, auto& estimate) {
  column(name, estimate.value);
  column(name + "_low", estimate.low);
  column(name + "_high", estimate.high);
}

struct CurveRow : SeriesLabels, VariantLabels {
  static constexpr std::string_view kFile = output::kCurves;
  std::string seed;  // a seed, or "mean"
  std::size_t sizes = 0;
  Estimate cpr = kNoEstimate;  // `area` and `distance` again, if the sizes are MIB's
  Estimate cmd = kNoEstimate;
  Estimate area = kNoEstimate;
  Estimate distance = kNoEstimate;

  constexpr void columns(this auto& row, auto&& column) {
    row.SeriesLabels::columns(column);
    column("seed", row.seed);
    row.VariantLabels::columns(column);
    column("sizes", row.sizes);
    estimate_columns(column, "cpr", row.cpr);
    estimate_columns(column, "cmd", row.cmd);
    estimate_columns(column, "area", row.area);
    estimate_columns(column, "distance", row.distance);
  }
};

struct BaselineRow : SummaryLabels {
  static constexpr std::string_view kFile = output::kBaselines;
  std::size_t seeds = 0;
  double score = kNoValue;
  std::size_t random_circuits = 0;
  double random_mean = kNoValue;
  double random_sd = kNoValue;
  double random_max = kNoValue;
  Estimate gap = kNoEstimate;
  double p_value = kNoValue;

  constexpr void columns(this auto& row, auto&& column) {
    row.SummaryLabels::columns(column);
    column("seeds", row.seeds);
    column("score", row.score);
    column("random_circuits", row.random_circuits);
    column("random_mean", row.random_mean);
    column("random_sd", row.random_sd);
    column("random_max", row.random_max);
    estimate_columns(column, "gap", row.gap);
    column("p_value", row.p_value);
  }
};

struct MinimalityRow : CellLabels {
  static constexpr std::string_view kFile = output::kMinimality;
  std::string member;
  double score = kNoValue;
  Estimate drop = kNoEstimate;
  std::optional<bool> needed;

  constexpr void columns(this auto& row, auto&& column) {
    row.CellLabels::columns(column);
    column("member", row.member);
    column("score", row.score);
    estimate_columns(column, "drop", row.drop);
    column("needed", row.needed);
  }
};

// What two circuits are compared by. The two areas are called Cpr and Cmd only over MIB's sizes.
enum class Measure { Score, Cpr, Cmd, Area, Distance };
inline constexpr auto kMeasures = std::to_array<Named<Measure>>({{"score", Measure::Score},
                                                                 {"cpr", Measure::Cpr},
                                                                 {"cmd", Measure::Cmd},
                                                                 {"area", Measure::Area},
                                                                 {"distance", Measure::Distance}});
constexpr const auto& names_of(Measure) { return kMeasures; }
constexpr bool less_is_better(Measure measure) {
  return measure == Measure::Cmd || measure == Measure::Distance;
}

constexpr Measure measure_of(Area area, bool over_mib_sizes) {
  if (area == Area::Score) return over_mib_sizes ? Measure::Cpr : Measure::Area;
  return over_mib_sizes ? Measure::Cmd : Measure::Distance;
}

enum class Winner { A, B, Neither, NoClaim };
inline constexpr auto kWinners = std::to_array<Named<Winner>>(
    {{"a", Winner::A}, {"b", Winner::B}, {"inconclusive", Winner::Neither}, {"no claim", Winner::NoClaim}});
constexpr const auto& names_of(Winner) { return kWinners; }

struct DifferenceRow {
  static constexpr std::string_view kFile = output::kDifferences;
  std::string model;
  std::string dataset;
  Level level = Level::Edge;
  std::string circuit_a;
  std::optional<Ranking> ranking_a;
  std::string circuit_b;
  std::optional<Ranking> ranking_b;
  std::string size;
  VariantLabels variant;
  std::size_t seeds = 0;
  Measure measure = Measure::Score;
  double a = kNoValue;
  double b = kNoValue;
  Estimate difference = kNoEstimate;
  Winner better = Winner::Neither;

  constexpr void columns(this auto& row, auto&& column) {
    column("model", row.model);
    column("dataset", row.dataset);
    column("level", row.level);
    column("circuit_a", row.circuit_a);
    column("ranking_a", row.ranking_a);
    column("circuit_b", row.circuit_b);
    column("ranking_b", row.ranking_b);
    column("size", row.size);
    row.variant.columns(column);
    column("seeds", row.seeds);
    column("measure", row.measure);
    column("a", row.a);
    column("b", row.b);
    column("difference", row.difference.value);
    column("ci_low", row.difference.low);
    column("ci_high", row.difference.high);
    column("better", row.better);
  }
};

// How alike some pairs of circuits are. `jaccard` and `dice` are means over the pairs.
struct Similarity {
  double jaccard = kNoValue;
  double jaccard_min = kNoValue;
  double jaccard_max = kNoValue;
  double dice = kNoValue;

  constexpr void columns(this auto& row, auto&& column) {
    column("jaccard", row.jaccard);
    column("jaccard_min", row.jaccard_min);
    column("jaccard_max", row.jaccard_max);
    column("dice", row.dice);
  }
};

struct StabilityRow : CircuitLabels {
  static constexpr std::string_view kFile = output::kStability;
  std::size_t seeds = 0;
  double members = kNoValue;
  Similarity similarity;
  double jaccard_chance = kNoValue;
  double spearman = kNoValue;
  std::size_t in_every_seed = 0;
  std::size_t in_any_seed = 0;

  constexpr void columns(this auto& row, auto&& column) {
    row.CircuitLabels::columns(column);
    column("seeds", row.seeds);
    column("members", row.members);
    row.similarity.columns(column);
    column("jaccard_chance", row.jaccard_chance);
    column("spearman", row.spearman);
    column("core", row.in_every_seed);
    column("union", row.in_any_seed);
  }
};

struct OverlapRow {
  static constexpr std::string_view kFile = output::kOverlap;
  struct Side {
    std::string model;
    std::string dataset;
    std::string circuit;
    std::optional<Ranking> ranking;
  };
  Side a;
  Side b;
  Level level = Level::Edge;
  std::string size;
  std::size_t seeds = 0;
  double members_a = kNoValue;
  double members_b = kNoValue;
  double shared = kNoValue;
  double shared_chance = kNoValue;
  double jaccard_chance = kNoValue;
  Similarity similarity;
  double spearman = kNoValue;

  constexpr void columns(this auto& row, auto&& column) {
    column("model_a", row.a.model);
    column("dataset_a", row.a.dataset);
    column("circuit_a", row.a.circuit);
    column("ranking_a", row.a.ranking);
    column("model_b", row.b.model);
    column("dataset_b", row.b.dataset);
    column("circuit_b", row.b.circuit);
    column("ranking_b", row.b.ranking);
    column("level", row.level);
    column("size", row.size);
    column("seeds", row.seeds);
    column("members_a", row.members_a);
    column("members_b", row.members_b);
    column("shared", row.shared);
    column("shared_chance", row.shared_chance);
    column("jaccard_chance", row.jaccard_chance);
    row.similarity.columns(column);
    column("spearman", row.spearman);
  }
};

struct TransferRow : SummaryLabels {  // `circuit` is the name in the job, without any @DATASET
  static constexpr std::string_view kFile = output::kTransfer;
  enum class Role { Task, Control };
  static constexpr auto kRoles = std::to_array<Named<Role>>({{"", Role::Task}, {"control", Role::Control}});
  friend constexpr const auto& names_of(Role) { return kRoles; }

  std::size_t seeds = 0;
  std::string found_model;
  std::string found_dataset;
  Metric found_metric = Metric::LogitDiff;
  Role role = Role::Task;
  Estimate home_score = kNoEstimate;
  Estimate score = kNoEstimate;
  Estimate drop = kNoEstimate;
  Estimate specificity = kNoEstimate;

  constexpr void columns(this auto& row, auto&& column) {
    column("circuit", row.circuit);
    column("level", row.level);
    column("ranking", row.ranking);
    column("size", row.size);
    column("intervention", row.intervention);
    column("seeds", row.seeds);
    column("found_model", row.found_model);
    column("found_dataset", row.found_dataset);
    column("found_metric", row.found_metric);
    column("model", row.model);
    column("dataset", row.dataset);
    column("metric", row.metric);
    column("role", row.role);
    column("home_score", row.home_score.value);
    column("home_low", row.home_score.low);
    column("home_high", row.home_score.high);
    column("score", row.score.value);
    column("ci_low", row.score.low);
    column("ci_high", row.score.high);
    estimate_columns(column, "drop", row.drop);
    estimate_columns(column, "specificity", row.specificity);
  }
};

}  // namespace circuitsweep
