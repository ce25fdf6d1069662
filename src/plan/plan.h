#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "circuitsweep/means.h"
#include "plan/corrections.h"
#include "plan/inputs.h"
#include "plan/list.h"
#include "plan/sample.h"

// A job, expanded into its cells and the distinct computations that they rest on. An Index<T> refers to one
// of the plan's lists, and an `int` to the job's list of that name. keys.h computes every `key`.
namespace circuitsweep {

inline constexpr std::size_t kMaxTrials = 2 * kMaxCells;
inline constexpr std::size_t kMaxMinimalityMembers = 2000;

// The mean activations that a mean ablation puts on its fixed edges.
struct MeanSource {
  std::string key;
  Indices<Sample> samples;  // the rows that are averaged
  MeanBins bins;
  // Set if the means include the very rows that they ablate and a group is small, so that each row's mean
  // carries some of its own answer. It is the number of distinct clean prompts in the smallest group.
  std::optional<std::size_t> small_own_group;
};

struct DiscoveredScores {
  Index<Sample> sample;
  Attribution attribution;
  std::optional<Index<MeanSource>> means;  // if the attribution is against a mean

  bool is_exact() const { return attribution.method == Attribution::Method::Exact; }
};
struct TrainedScores {
  Index<Sample> sample;
  TrainingSettings settings;

  bool is_acdc() const { return settings.method == TrainingSettings::Method::Acdc; }
};
// Every member scores 1. This serves where a training could only choose no member or all of them.
struct EqualScores {};
struct MagnitudeScores {
  int model = 0;
};
struct RandomScores {
  std::uint64_t seed = 0;
};

// Where the scores of a ranking come from.
struct ScoreSource {
  std::string key;
  Graph graph;
  std::variant<DiscoveredScores, const ScoreFile*, MagnitudeScores, RandomScores, TrainedScores, EqualScores>
      origin;

  const DiscoveredScores* discovered() const { return std::get_if<DiscoveredScores>(&origin); }
  const TrainedScores* trained() const { return std::get_if<TrainedScores>(&origin); }
  // Only discovered and trained scores have discovery rows. Only they need the engine, and are stored.
  std::optional<Index<Sample>> rows() const;
  bool is_stored() const { return rows().has_value(); }
};

// What trials must have in common to be evaluated in one call of the engine.
struct Condition {
  std::string key;  // of all but `metrics`
  Index<Sample> sample;
  Intervention intervention;
  std::optional<Index<MeanSource>> means;  // under a mean ablation
  std::vector<Metric> metrics;
};

// The four trials that a circuit's score is measured against: the two unpatched runs, and the circuits with
// no edge and with every edge. Keys hold these numbers.
enum class Anchor { Clean, Corrupted, Empty, Full };

// The best `count` members of a ranking. Under `acdc` the count is that of all edges, and the scores list
// only those that it kept.
struct RankedCircuit {
  Index<ScoreSource> scores;
  Level level = Level::Edge;
  Ranking ranking = Ranking::Absolute;
  std::size_t count = 0;

  bool operator==(const RankedCircuit&) const = default;
};

// The edits that make another circuit of a trial's circuit.
struct RandomOfSameSize {
  std::uint64_t seed = 0;
};
struct WithoutMember {
  std::size_t position = 0;  // among the circuit's members; if pruning left fewer, the trial is not used
};

// One run of a circuit over a sample, which gives a value for each metric and example.
struct Trial {
  std::string key;
  std::string inputs_key;  // like `key`, but the same whichever metrics are read
  Index<Condition> condition;
  std::variant<Anchor, const CircuitFile*, RankedCircuit> circuit;
  std::variant<std::monostate, RandomOfSameSize, WithoutMember> edit;

  const RankedCircuit* ranked() const { return std::get_if<RankedCircuit>(&circuit); }
  const CircuitFile* file() const;
  std::optional<Index<ScoreSource>> scores() const;
  std::size_t count() const { return ranked() ? ranked()->count : 0; }
  bool is(Anchor anchor) const { return circuit == decltype(circuit)(anchor); }
  bool is_unpatched() const { return is(Anchor::Clean) || is(Anchor::Corrupted); }
};

// The trials of the four anchors under one condition.
struct Anchors {
  Index<Condition> condition;
  Index<Trial> clean;
  Index<Trial> corrupt;
  Index<Trial> empty;
  Index<Trial> full;
};

// Whether a cell has a circuit to measure, and if not, why. Cell records hold a hash of these numbers.
enum class CellState : std::uint8_t {
  Ready,
  Pending,        // its rows or its size depend on trials that are not stored yet (results/stages.h)
  NoSignal,       // the method's gradient is zero under the dataset's metric
  NoCorrectRows,  // `keep: correct` left no row
  NoSize,         // no size meets the threshold
  NotFinite,      // a trial that it waited for gave a NaN or an infinity
};

// The trials of a cell besides its circuit's and its anchors'. Most cells have none.
struct ExtraTrials {
  Indices<Trial> random;              // one for each of `random_circuits`
  Indices<Trial> without;             // one for each member, under `minimality`
  Indices<Trial> probes;              // the trials that a pending cell waits for
  std::optional<Index<Trial>> guess;  // stands for a pending cell's `raw` in estimates
};

struct Series;

// A row of sweep.csv.
struct Cell {
  Index<Series> series;
  int size = 0;  // into the circuit entry's sizes
  int seed = 0;
  int intervention = 0;
  int metric = 0;  // into the dataset's metrics
  Index<Anchors> anchors;
  CellState state = CellState::Ready;
  std::optional<Index<Trial>> raw;         // the trial of its circuit, if it is Ready
  std::optional<Index<Sample>> discovery;  // the rows on which its circuit or its size was chosen
  std::optional<Index<ExtraTrials>> extras;

  bool is_pending() const { return state == CellState::Pending; }
};

// Consecutive cells that differ only in size, seed, intervention and metric, which nest in that order.
struct Series {
  Site site;  // the model and the dataset that its cells evaluate
  int circuit = 0;
  std::optional<Site> found_on;  // if the circuit entry needs discovery rows
  Level level = Level::Edge;
  std::optional<Ranking> ranking;  // none for a `file` circuit, which has one size
  Index<Cell> first_cell;
  int sizes = 1;
  int seeds = 1;
  int variants = 1;  // interventions × metrics
};

using ProbeValues = std::map<std::string, MetricValues>;  // by the key of the trial

struct Plan {
  std::shared_ptr<const Inputs> inputs;  // owns all that the plan's pointers refer to
  ProbeValues probe_values;
  Corrections corrections = all_corrections();
  // Without Correction::ListedEdgesOnly, each file of scores stands for a copy whose unlisted edges score 0.
  std::map<const ScoreFile*, std::shared_ptr<const ScoreFile>> filled_score_files;
  List<Block> blocks;
  List<Sample> samples;
  List<MeanSource> means;
  List<ScoreSource> scores;
  List<Condition> conditions;
  List<Trial> trials;
  List<Anchors> anchors;
  List<ExtraTrials> extras;
  List<Series> series;
  List<Cell> cells;

  const Job& job() const { return inputs->job; }
  const Architecture& architecture(int model) const { return inputs->models[model].architecture; }
  Graph graph(int model) const { return Graph::of(architecture(model)); }

  const CircuitEntry& entry_of(const Series& of) const { return job().circuits[of.circuit]; }
  const DatasetEntry& dataset_of(const Series& of) const { return job().datasets[of.site.dataset]; }
  std::size_t members_of(const Series& of) const { return member_count(graph(of.site.model), of.level); }

  Index<Sample> sample_of(const Cell& cell) const {
    return conditions[anchors[cell.anchors].condition].sample;
  }
  const Sample& evaluated_rows(const Cell& cell) const { return samples[sample_of(cell)]; }
  Intervention intervention_of(const Cell& cell) const { return job().interventions[cell.intervention]; }
  Metric metric_of(const Cell& cell) const { return dataset_of(series[cell.series]).metrics[cell.metric]; }
  const Cell& cell_at(const Series& of, int size, int seed, int variant) const {
    return cells[{of.first_cell.value + (size * of.seeds + seed) * of.variants + variant}];
  }
  const ExtraTrials& extras_of(const Cell& cell) const;
  std::optional<Index<ScoreSource>> scores_of(const Cell& cell) const;
  bool is_smallest(const Cell& cell) const;  // whether a search chooses its size

  // The trial that stands for a cell in hashes: `raw`, or the full circuit if the cell has no circuit.
  const Trial& main_trial(const Cell& cell) const {
    return trials[cell.raw.value_or(anchors[cell.anchors].full)];
  }
};

// A pending cell needs only its probes in the next stage. Its other trials are guesses.
enum class Stages { Next, All };
Indices<Trial> trials_of(const Plan& plan, const Cell& cell, Stages stages = Stages::Next);

// Throws InputError. The keys are final once every model's weights are hashed.
Plan make_plan(std::shared_ptr<const Inputs> inputs, ProbeValues probe_values = {},
               Corrections corrections = all_corrections());

// Plans the first seed alone, which is quick, and finds nearly every error that make_plan can throw.
void check_plan(std::shared_ptr<const Inputs> inputs);

}  // namespace circuitsweep
