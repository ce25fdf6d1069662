#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "circuitsweep/means.h"
#include "plan/inputs.h"
#include "plan/sample.h"

// A job, expanded into its cells and the distinct computations that they rest on. An `int` is an index into
// the plan's list of that name, or the job's; kNone stands for no entry.
namespace circuitsweep {

inline constexpr int kNone = -1;
inline constexpr std::size_t kMaxTrials = 2 * kMaxCells;
inline constexpr std::size_t kMaxMinimalityMembers = 2000;

// Where a ranking's scores come from: attribution on a sample, another tool's file, the weights, or else
// the seed.
struct ScoreSource {
  std::string key;
  Graph graph;
  int sample = kNone;
  Attribution attribution;
  int means = kNone;  // that the attribution is against
  const Scores* imported = nullptr;
  const std::vector<double>* magnitudes = nullptr;
  std::uint64_t seed = 0;

  bool discovered() const { return sample != kNone; }
  bool is_exact() const { return discovered() && attribution.method == Attribution::Method::Exact; }
};

struct MeanSource {
  std::string key;
  std::vector<int> samples;  // the evaluated rows, then any that top up their groups
  MeanSlots slots;
};

// What trials must have in common to be evaluated in one call of the engine.
struct Condition {
  std::string key;  // of all but `metrics`
  int sample = 0;
  Intervention intervention;
  int means = kNone;
  std::vector<Metric> metrics;
};

// One run over a sample, which gives a value for each metric and example.
struct Trial {
  enum class Kind { Clean, Corrupted, Empty, Full, Fixed, Ranked };

  std::string key;
  std::string inputs;  // like `key`, but the same whichever metrics are read
  Kind kind = Kind::Clean;
  int condition = 0;
  const Circuit* fixed = nullptr;
  int scores = kNone;  // this and the rest are for Ranked
  Level level = Level::Edge;
  Ranking ranking = Ranking::Absolute;
  std::size_t count = 0;
  double share = 0;  // count over the members there are
  // Either of these turns that circuit into another.
  std::optional<std::uint64_t> random;  // the seed of a random one of its size
  std::optional<std::size_t> without;   // a place among its members; past the last, nothing is computed
};

// The trials that every circuit's score under one condition is measured against.
struct Baseline {
  int sample = 0;
  int condition = 0;
  int clean = 0;
  int corrupt = 0;
  int empty = 0;
  int full = 0;
};

// Why a cell has no circuit to measure.
enum class Obstacle : std::uint8_t {
  None,
  Pending,  // it waits for other results (stages.h)
  NoSignal,
  NoCorrectRows,
  NoSize,
  NotFinite,  // what it waited for
};

// The trials of a cell beyond its own and its baseline's.
struct Extras {
  std::vector<int> random;
  std::vector<int> without;
  std::vector<int> probes;  // what a pending cell waits for
  int forecast = kNone;     // a guess at its own trial, for estimates
};

// A row of sweep.csv.
struct Cell {
  int family = 0;
  int size = 0;
  int seed = 0;
  int intervention = 0;
  int metric = 0;
  int baseline = 0;
  int raw = kNone;        // a trial; none where there is an obstacle
  int discovery = kNone;  // the sample on which its circuit, or its size, was chosen
  int extras = kNone;
  Obstacle obstacle = Obstacle::None;

  bool is_pending() const { return obstacle == Obstacle::Pending; }
};

// Consecutive cells that differ only in size, seed, intervention and metric, which nest in that order.
struct CellFamily {
  int model = 0;
  int dataset = 0;
  int circuit = 0;
  std::optional<Site> home;  // of a circuit that needs discovery rows
  Level level = Level::Edge;
  std::optional<Ranking> ranking;  // none for a fixed circuit, which has one size
  std::size_t first_cell = 0;
  int sizes = 1;
  int seeds = 1;
  int variants = 1;  // interventions × metrics

  Site site() const { return {model, dataset}; }
  std::size_t cell(int size, int seed, int variant) const {
    return first_cell + (static_cast<std::size_t>(size) * seeds + seed) * variants + variant;
  }
};

using Findings = std::map<std::string, MetricValues>;  // by the key of a trial

struct Plan {
  std::shared_ptr<const Inputs> inputs;  // what the pointers here refer to
  Findings findings;
  Distinct<Block> blocks;
  std::vector<Sample> samples;
  Distinct<ScoreSource> scores;
  Distinct<MeanSource> means;
  std::vector<Condition> conditions;
  Distinct<Trial> trials;
  std::vector<Baseline> baselines;
  std::vector<CellFamily> families;
  std::vector<Cell> cells;
  std::vector<Extras> extras;

  const Job& job() const { return inputs->job; }
  const Architecture& architecture(int model) const { return inputs->models[model].architecture; }
  int scores_of(const Cell& cell) const { return cell.raw == kNone ? kNone : trials[cell.raw].scores; }
  bool is_smallest(const Cell& cell) const;  // whether its size is searched for
  std::string fingerprint() const;           // of every cell's inputs
};

// Throws InputError. The keys are final once every model's weights are hashed.
Plan make_plan(std::shared_ptr<const Inputs> inputs, Findings findings = {});

// Throws what make_plan would for the first seed, which is nearly all that it can, and is quick.
void check_plan(std::shared_ptr<const Inputs> inputs);

// The sizes that make a family's curve, each with its fraction.
std::vector<std::pair<int, double>> curve_points(const Plan& plan, const CellFamily& family);

inline constexpr std::array<std::string_view, 9> kLabelColumns{
    "model", "dataset", "circuit", "level", "ranking", "size", "seed", "intervention", "metric"};
inline constexpr std::size_t kModelColumn = 0;
inline constexpr std::size_t kDatasetColumn = 1;
inline constexpr std::size_t kCircuitColumn = 2;
inline constexpr std::size_t kLevelColumn = 3;
inline constexpr std::size_t kRankingColumn = 4;
inline constexpr std::size_t kSizeColumn = 5;
inline constexpr std::size_t kSeedColumn = 6;
inline constexpr std::size_t kInterventionColumn = 7;
inline constexpr std::size_t kMetricColumn = 8;
using Labels = std::array<std::string, kLabelColumns.size()>;

Labels cell_labels(const Plan& plan, const Cell& cell);
std::string describe(const Labels& labels);  // "model=gpt2 dataset=ioi ...", for messages

}  // namespace circuitsweep
