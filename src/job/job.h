#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/named.h"
#include "circuit/names.h"
#include "circuit/select.h"
#include "circuit/size.h"
#include "circuitsweep/device.h"
#include "circuitsweep/intervention.h"
#include "circuitsweep/map.h"
#include "data/dataset.h"
#include "data/draw.h"
#include "job/method.h"
#include "stats/faithfulness.h"

// A job file as a plain value (docs/job.md). Defaults are filled in and paths are absolute. An `origin` is
// where an entry was written, such as "job.yaml:7", for the messages of later checks.
namespace circuitsweep {

inline constexpr std::size_t kMaxCells = 10'000'000;

// How a job key bears on the stored results, which are named by hashes (plan/keys.h) and reused by name.
enum class KeyEffect {
  // The key changes results, and the table of keys adds its value to their hashes. This is always safe.
  HashedByTable,
  // The key changes results through something that the planner hashes: the weights, the tokens, the scores
  // or a trial's settings. Two jobs that come to the same computation then share its result.
  HashedByPlan,
  Selects,   // the key chooses which rows or trials a job has, and changes no trial that both choices have
  NoResult,  // the key is a name, or matters only to verdicts or to speed
};

using Names = std::set<std::string>;

// A model on a dataset, as indices into the job's lists.
struct Site {
  int model = 0;
  int dataset = 0;

  auto operator<=>(const Site&) const = default;
};

struct ModelEntry {
  std::string name;
  std::string source;                    // a folder, which is absolute, or a hub id: ID or ID@REVISION
  Precision dtype = Precision::Float32;  // the job's, unless the entry gives another
  PromptFormat prompt;
  std::string origin;

  bool is_folder() const { return source.starts_with('/'); }
};

struct DatasetEntry {
  std::string name;
  DatasetSpec spec;
  Metric metric = Metric::LogitDiff;  // drives discovery
  std::vector<Metric> metrics;        // evaluated; at least one
  bool mean_over_corrupted = false;
  bool align_end = false;
  std::optional<Metric> keep;  // only the rows on which the clean run has 1 under this metric are used
  bool control = false;
  Names models;  // every model, unless the entry chooses some
  std::string origin;

  bool applies_to(const ModelEntry& model) const;
  std::vector<Metric> read_metrics() const;  // those that are evaluated, drive discovery or choose rows
  int nearest_metric(Metric wanted) const;   // its index in `metrics`, or 0 if it is not there
};

struct CircuitEntry {
  std::string name;
  Method method = Method::EapIg;
  // Each of these is empty if the method lacks it, or if its default differs between the entry's levels.
  std::optional<int> steps;
  std::optional<int> batch;
  std::optional<double> rate;
  std::filesystem::path path;   // the file of Method::Scores or Method::File
  std::optional<bool> negated;  // `helpful: negative`; empty if the job does not say
  Fill against = Fill::Corrupted;
  // `found_on`. If one is empty, the circuit is discovered on the model or dataset that it is scored on.
  std::optional<int> found_model;
  std::optional<int> found_dataset;
  bool minimality = false;
  // These are the job's, unless the entry gives others. A Method::File has no levels or sizes, and the
  // sizes of Method::Acdc are its taus.
  Names models;
  Names datasets;
  std::vector<Level> levels;
  std::vector<Size> sizes;
  int random_circuits = 0;
  std::string origin;
  std::string sizes_origin;

  bool applies_to(const ModelEntry& model, const DatasetEntry& dataset) const;  // the dataset's filter too
  bool is_attributed() const { return traits(method).scores == ScoreKind::Attribution; }
  bool is_trained() const { return traits(method).scores == ScoreKind::Trained; }
  bool is_discovered() const { return is_attributed() || is_trained(); }
  bool needs_discovery_rows() const {
    return is_discovered() || std::ranges::any_of(sizes, &Size::is_smallest);
  }
};

struct CacheSettings {
  std::filesystem::path path;
  std::uint64_t limit = 50'000'000'000;  // bytes
  bool on_gpu = false;
};

// The keys at the top of a job that only give defaults to its entries. Code that runs a job reads the
// entries.
struct EntryDefaults {
  Precision dtype = Precision::Float32;
  std::vector<Level> levels{Level::Edge};
  std::vector<Size> sizes = Size::mib();
  int random_circuits = 0;
};

struct Job {
  std::vector<ModelEntry> models;
  std::vector<DatasetEntry> datasets;
  std::vector<CircuitEntry> circuits;
  std::vector<Map> maps;  // each is made of every model on each of its datasets
  std::vector<Ranking> rankings{Ranking::Absolute};
  std::vector<Intervention> interventions{Intervention{}};
  std::vector<std::uint64_t> seeds{0};
  Examples examples;
  double threshold = 0.70;
  bool default_threshold = true;  // the job gave no threshold
  Criterion criterion = Criterion::Score;
  std::optional<DeviceKind> device;    // empty for `auto`
  std::optional<CacheSettings> cache;  // empty for `off`
  EntryDefaults defaults;
  std::string examples_origin;
  std::string sizes_origin;
  std::string maps_origin;
};

// Each of `overrides` is a --set KEY=VALUE. Throws InputError. Opens no file but the job.
Job read_job(const std::filesystem::path& file, std::span<const std::string> overrides = {});
// The same from a command line. Paths are relative to the working directory.
Job job_from_flags(const Json& keys, std::span<const std::string> overrides);

// The resolved job, for the manifest, and back. `origin` starts the reader's messages.
Json to_json(const Job& job);
Job job_from_json(const Json& resolved, std::string_view origin);

std::size_t count_cells(const Job& job);                          // of circuits, and so at most kMaxCells
double count_cells(const Job& job, const CircuitEntry& circuit);  // a double, which cannot overflow

std::vector<Site> all_sites(const Job& job);

// The sites of `model` that the circuit applies to, leaving out control datasets.
std::vector<Site> task_sites(const Job& job, const CircuitEntry& circuit, int model);

// Where the circuits that this entry scores at `site` are discovered, with one item per circuit. There are
// several if `site` is a control, and none if the entry does not apply. An entry that needs no discovery rows
// has one circuit, whose item is empty.
std::vector<std::optional<Site>> discovery_sites(const Job& job, const CircuitEntry& circuit, Site site);

inline constexpr auto kDevices = std::to_array<Named<std::optional<DeviceKind>>>({
    {"auto", std::nullopt},
    {"cpu", DeviceKind::Cpu},
    {"cuda", DeviceKind::Cuda},
});

inline constexpr auto kPrecisions = std::to_array<Named<Precision>>({
    {"float32", Precision::Float32},
    {"bfloat16", Precision::BFloat16},
});

}  // namespace circuitsweep
