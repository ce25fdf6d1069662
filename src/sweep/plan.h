#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "circuitsweep/means.h"
#include "sweep/inputs.h"
#include "sweep/sample.h"

// A job, expanded into its cells and the distinct computations that they rest on. An `int` is an index into
// the plan's list of that name, or the job's; kNone stands for no entry.
namespace circuitsweep {

inline constexpr int kNone = -1;

// Where a ranking's scores come from: attribution on a sample, another tool's file, or else the seed.
struct ScoreSource {
  std::string key;
  Graph graph;
  int sample = kNone;
  Attribution attribution;
  const Scores* imported = nullptr;
  std::uint64_t seed = 0;

  bool discovered() const { return sample != kNone; }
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

// A row of sweep.csv.
struct Cell {
  int family = 0;
  int size = 0;
  int seed = 0;
  int intervention = 0;
  int metric = 0;
  int baseline = 0;
  int raw = kNone;  // a trial; none where the method has no signal under the metric
};

// Consecutive cells that differ only in size, seed, intervention and metric, which nest in that order.
struct CellFamily {
  int model = 0;
  int dataset = 0;
  int circuit = 0;
  Level level = Level::Edge;
  std::optional<Ranking> ranking;  // none for a fixed circuit, which has one size
  std::size_t first_cell = 0;
  int sizes = 1;
  int seeds = 1;
  int variants = 1;  // interventions × metrics

  std::size_t cell(int size, int seed, int variant) const {
    return first_cell + (static_cast<std::size_t>(size) * seeds + seed) * variants + variant;
  }
};

struct Plan {
  std::shared_ptr<const Inputs> inputs;  // what the pointers here refer to
  Distinct<Block> blocks;
  std::vector<Sample> samples;
  Distinct<ScoreSource> scores;
  Distinct<MeanSource> means;
  std::vector<Condition> conditions;
  Distinct<Trial> trials;
  std::vector<Baseline> baselines;
  std::vector<CellFamily> families;
  std::vector<Cell> cells;

  const Job& job() const { return inputs->job; }
  const Architecture& architecture(int model) const { return inputs->models[model].architecture; }
  int scores_of(const Cell& cell) const { return cell.raw == kNone ? kNone : trials[cell.raw].scores; }
  std::string fingerprint() const;  // of every cell's inputs
};

// Throws InputError. The keys are final once every model's weights are hashed.
Plan make_plan(std::shared_ptr<const Inputs> inputs);

// Throws what make_plan would for the first seed, which is nearly all that it can, and is quick.
void check_plan(std::shared_ptr<const Inputs> inputs);

inline constexpr std::array<std::string_view, 9> kLabelColumns{
    "model", "dataset", "circuit", "level", "ranking", "size", "seed", "intervention", "metric"};
inline constexpr std::size_t kSizeColumn = 5;
inline constexpr std::size_t kSeedColumn = 6;
using Labels = std::array<std::string, kLabelColumns.size()>;

Labels cell_labels(const Plan& plan, const Cell& cell);
std::string describe(const Labels& labels);  // "model=gpt2 dataset=ioi ...", for messages

}  // namespace circuitsweep
