#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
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
inline constexpr std::size_t kMaxMapCells = 500'000;

// The length of a table of scores at this level, which is also a bound on the numbers of its members.
inline std::size_t score_entries(const Graph& graph, Level level) {
  return level == Level::Neuron ? graph.neurons() : graph.entries();
}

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
  bool neurons = false;  // or else edges and nodes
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
  // These two are for scores that are stored. Those of edges also rank nodes.
  Level level() const { return trained() ? trained()->settings.level : discovered()->attribution.level; }
  std::size_t entries() const { return score_entries(graph, level()); }
};

// What trials must have in common to be evaluated in one call of the engine.
struct Condition {
  std::string key;  // of all but the last two fields
  Index<Sample> sample;
  Intervention intervention;
  std::optional<Index<MeanSource>> means;  // under a mean ablation
  std::vector<Metric> metrics;
  bool neurons = false;  // its circuits are of neurons
};

// The four trials that a circuit's score is measured against: the two unpatched runs, and the circuits with
// no edge and with every edge or, at neuron level, with no neuron and with all. Keys hold these numbers.
enum class Anchor { Clean, Corrupted, Empty, Full, NoNeurons, AllNeurons };

// The best `count` members of a ranking. Under `acdc` the count is that of all edges, and the scores list
// only those that it kept.
struct RankedCircuit {
  Index<ScoreSource> scores;
  Level level = Level::Edge;
  Ranking ranking = Ranking::Absolute;
  std::size_t count = 0;

  bool operator==(const RankedCircuit&) const = default;
};

// The slices that the engine is given in one call, on which the last bits of their results depend. They are
// one layer of a map, or a fixed part of a large layer.
struct SliceGroup {
  std::string key;
  std::vector<Slice> slices;
};

struct PatchedSlice {
  Index<SliceGroup> group;
  int place = 0;  // in the group

  bool operator==(const PatchedSlice&) const = default;
};

// The edits that make another circuit of a trial's circuit.
struct RandomOfSameSize {
  std::uint64_t seed = 0;
};
struct WithoutMember {
  std::size_t position = 0;  // among the circuit's members; if pruning left fewer, the trial is not used
};

// One run of a circuit or a slice over a sample, which gives a value for each metric and example.
struct Trial {
  std::string key;
  std::string inputs_key;  // like `key`, but the same whichever metrics are read
  Index<Condition> condition;
  std::variant<Anchor, const CircuitFile*, RankedCircuit, PatchedSlice> circuit;
  std::variant<std::monostate, RandomOfSameSize, WithoutMember> edit;

  const RankedCircuit* ranked() const { return std::get_if<RankedCircuit>(&circuit); }
  const PatchedSlice* slice() const { return std::get_if<PatchedSlice>(&circuit); }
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
  NoCorrectRows,  // `keep` left no row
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
struct MapGrid;

// A row of sweep.csv or of maps.csv. A map's cell has a `grid`, and no series, size or intervention.
struct Cell {
  Index<Series> series;
  std::optional<Index<MapGrid>> grid;
  int size = 0;  // into the circuit entry's sizes
  int seed = 0;
  int intervention = 0;
  int metric = 0;  // into the dataset's metrics
  Index<Anchors> anchors;
  CellState state = CellState::Ready;
  std::optional<Index<Trial>> raw;         // the trial of its circuit or slice, if it is Ready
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

// One map of a site, under one seed and metric. Its cells are consecutive: by layer, head and then position.
struct MapGrid {
  Site site;
  Map map = Map::Residual;
  int layers = 0;
  int heads = 1;                       // 1 if the map has no such axis
  std::vector<MapPosition> positions;  // likewise one, which is not read
  Index<Cell> first_cell;

  std::size_t layer_size() const { return heads * positions.size(); }
  std::size_t size() const { return layers * layer_size(); }
  Slice slice(std::size_t place) const;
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
  List<SliceGroup> slice_groups;
  List<MapGrid> grids;
  List<Cell> cells;  // those of circuits, and then those of maps

  const Job& job() const { return inputs->job; }
  const Architecture& architecture(int model) const { return inputs->models[model].architecture; }
  Graph graph(int model) const { return Graph::of(architecture(model)); }

  const CircuitEntry& entry_of(const Series& of) const { return job().circuits[of.circuit]; }
  const DatasetEntry& dataset_of(const Series& of) const { return job().datasets[of.site.dataset]; }
  std::size_t members_of(const Series& of) const { return member_count(graph(of.site.model), of.level); }

  std::span<const Cell> circuit_cells() const;
  std::span<const Cell> map_cells() const { return std::span(cells).subspan(circuit_cells().size()); }
  std::span<const Cell> cells_in(const MapGrid& grid) const { return {&cells[grid.first_cell], grid.size()}; }
  Slice slice_of(const Cell& cell) const;  // for a map's cell, which must be an item of `cells`

  const Condition& condition_of(const Cell& cell) const {
    return conditions[anchors[cell.anchors].condition];
  }
  Index<Sample> sample_of(const Cell& cell) const { return condition_of(cell).sample; }
  const Sample& evaluated_rows(const Cell& cell) const { return samples[sample_of(cell)]; }
  Intervention intervention_of(const Cell& cell) const { return job().interventions[cell.intervention]; }
  Metric metric_of(const Cell& cell) const { return condition_of(cell).metrics[cell.metric]; }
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
