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
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/named.h"
#include "circuit/names.h"
#include "circuit/select.h"
#include "circuit/size.h"
#include "circuitsweep/device.h"
#include "circuitsweep/intervention.h"
#include "data/dataset.h"
#include "data/draw.h"
#include "stats/faithfulness.h"

// A job file as a plain value (docs/job.md). Defaults are filled in and paths are absolute. An `origin` is
// where an entry was written, such as "job.yaml:7", for the messages of later checks.
namespace circuitsweep {

inline constexpr std::size_t kMaxCells = 10'000'000;

// A model on a dataset, as indices into the job's lists.
struct Site {
  int model = 0;
  int dataset = 0;

  auto operator<=>(const Site&) const = default;
};

struct ModelEntry {
  std::string name;
  std::string source;                    // a folder, which is absolute, or a hub id: ID or ID@REVISION
  Precision dtype = Precision::Float32;  // its own, or else the job's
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
  bool keep_correct = false;
  bool control = false;
  std::set<std::string> models;  // names; every model's unless the entry chose
  std::string origin;

  bool applies_to(const ModelEntry& model) const;
  int nearest_metric(Metric wanted) const;  // its index in `metrics`, or else that of the first
};

struct CircuitEntry {
  // Keys hold these numbers, so a new one goes last.
  enum class Method { Eap, EapIg, Random, Scores, File, EapIgActivations, Exact, Magnitude };

  std::string name;
  Method method = Method::EapIg;
  int steps = 5;                // of a path
  std::filesystem::path path;   // of Scores and File
  std::optional<bool> negated;  // of Scores: `helpful: negative`; empty where the job does not say
  Fill against = Fill::Corrupted;
  std::optional<int> found_model;  // `found_on`; a cell's own where not given
  std::optional<int> found_dataset;
  bool minimality = false;
  // The entry's own, or else the job's. A File has no levels, rankings or sizes.
  std::set<std::string> models;
  std::set<std::string> datasets;
  std::vector<Level> levels;
  std::vector<Size> sizes;
  int random_circuits = 0;
  std::string origin;
  std::string sizes_origin;

  bool applies_to(const ModelEntry& model, const DatasetEntry& dataset) const;  // the dataset's filter too
  bool has_steps() const { return method == Method::EapIg || method == Method::EapIgActivations; }
  bool is_discovered() const { return has_steps() || method == Method::Eap || method == Method::Exact; }
  bool needs_discovery_rows() const {
    return is_discovered() || std::ranges::any_of(sizes, &Size::is_smallest);
  }
};

struct CacheSettings {
  std::filesystem::path path;
  std::uint64_t limit = 50'000'000'000;  // bytes
};

struct Job {
  std::vector<ModelEntry> models;
  std::vector<DatasetEntry> datasets;
  std::vector<CircuitEntry> circuits;
  std::vector<Ranking> rankings{Ranking::Absolute};
  std::vector<Intervention> interventions{Intervention{}};
  std::vector<std::uint64_t> seeds{0};
  Examples examples;
  std::string examples_origin;
  double threshold = 0.70;
  bool default_threshold = true;
  Criterion criterion = Criterion::Score;
  std::optional<DeviceKind> device;    // empty for `auto`
  std::optional<CacheSettings> cache;  // empty for `off`
};

constexpr bool is_knockout(Intervention intervention) {
  return intervention.fixes_circuit && intervention.fill != Fill::Clean;
}

// What a verdict tests. Under a knockout only `score` rises with the circuit's effect; the others fall.
inline Criterion criterion_under(const Job& job, Intervention intervention) {
  return is_knockout(intervention) ? Criterion::Score : job.criterion;
}

// Each of `overrides` is a --set KEY=VALUE. Throws InputError. Opens no file but the job.
Job read_job(const std::filesystem::path& file, std::span<const std::string> overrides = {});
// The same from a command line. Paths are relative to the working directory.
Job job_from_flags(const Json& keys, std::span<const std::string> overrides);

// The resolved job, for the manifest, and back. `origin` starts the reader's messages.
Json to_json(const Job& job);
Job job_from_json(const Json& resolved, std::string_view origin);

std::size_t count_cells(const Job& job);  // at most kMaxCells in a job that was read

// The sites of `model` that the circuit applies to, but for those of control datasets.
std::vector<Site> task_sites(const Job& job, const CircuitEntry& circuit, int model);

// Where each of the circuits that this entry scores at `site` is discovered. An entry that needs no discovery
// rows gives one circuit, without a home, and one that does not apply gives none.
std::vector<std::optional<Site>> homes_of(const Job& job, const CircuitEntry& circuit, Site site);

inline constexpr auto kMethods = std::to_array<Named<CircuitEntry::Method>>({
    {"eap", CircuitEntry::Method::Eap},
    {"eap-ig", CircuitEntry::Method::EapIg},
    {"eap-ig-activations", CircuitEntry::Method::EapIgActivations},
    {"exact", CircuitEntry::Method::Exact},
    {"magnitude", CircuitEntry::Method::Magnitude},
    {"random", CircuitEntry::Method::Random},
});

inline constexpr auto kAgainst = std::to_array<Named<Fill>>({
    {"corrupted", Fill::Corrupted},
    {"zero", Fill::Zero},
    {"mean", Fill::Mean},
    {"mean-positional", Fill::MeanPositional},
});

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
