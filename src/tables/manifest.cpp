#include "tables/manifest.h"

#include <algorithm>
#include <format>

#include "base/files.h"
#include "circuitsweep/error.h"
#include "cluster/machine.h"
#include "plan/keys.h"
#include "results/folder.h"
#include "results/progress.h"
#include "store/hdf5.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kMaxManifestBytes = std::size_t{256} << 20;

Json dataset_entry(const EncodedDataset& dataset, const DatasetSpec& spec) {
  std::vector<const Pair*> pairs;
  for (const std::optional<Pair>& pair : dataset.pairs) {
    if (pair) pairs.push_back(&*pair);
  }
  Json entry{{"tokens", key_of(pairs)},
             {"rows", dataset.pairs.size()},
             {"dropped", dataset.pairs.size() - pairs.size()},
             {"dropped_by_cause", dropped_by_cause(dataset)},
             {"substituted", dataset.substituted}};
  if (const std::string key = answers_key(pairs); spec.needs_whole_answers && !key.empty())
    entry["answers"] = key;
  return entry;
}

Json model_entries(const Plan& plan) {
  const Inputs& inputs = *plan.inputs;
  const Job& job = inputs.job;
  Json models = Json::object();
  const auto entry = [&](int model) -> Json& { return models[job.models[model].name]; };
  for (int model = 0; model < std::ssize(job.models); ++model) {
    const Graph graph = inputs.models[model].shape().graph;
    entry(model) = {
        {"graph",
         {{"layers", graph.layers}, {"heads", graph.heads}, {"parallel_block", graph.parallel_block}}},
        {"d_model", inputs.models[model].architecture.d_model},
        {"weights", inputs.models[model].hash},
        {"commit", inputs.models[model].location.commit}};
  }
  for (const Series& series : plan.series) {
    if (series.level == Level::Neuron)
      entry(series.site.model)["graph"]["d_mlp"] = plan.graph(series.site.model).d_mlp;
  }
  for (const auto& [site, dataset] : inputs.encoded)
    entry(site.model)["datasets"][job.datasets[site.dataset].name] =
        dataset_entry(dataset, job.datasets[site.dataset].spec);
  for (const auto& [at, file] : inputs.circuit_files)
    entry(at.first)["circuits"][job.circuits[at.second].name] = file.key;
  for (const auto& [at, file] : inputs.score_files) {
    const auto [model, circuit, level] = at;
    entry(model)["circuits"][job.circuits[circuit].name][name_in(kLevels, level)] = file.key;
  }
  return models;
}

// A card's serial number is left out, because it would identify its host.
Json gpu_entries(const std::vector<Card>& cards) {
  Json gpus = Json::array();
  for (const Card& card : cards) {
    gpus.push_back({{"name", card.gpu.name},
                    {"memory", card.gpu.memory},
                    {"capability", capability_name(card.gpu)},
                    {"cuda", card.cuda},
                    {"driver", card.driver}});
  }
  return gpus;
}

Json read_manifest_file(const fs::path& path) {
  Json manifest = read_json(path, kMaxManifestBytes);
  for (const char* key : {"format", "job", "models", "first_threshold"}) {
    if (!manifest.contains(key)) throw InputError(std::format("{}: has no `{}`", path.string(), key));
  }
  if (manifest["format"] > kManifestFormat) {
    throw InputError(std::format("{}: is in format {}; this version reads up to {}", path.string(),
                                 manifest["format"].dump(), kManifestFormat));
  }
  return manifest;
}

// Format 1 was written one file after another, by a run that was Finished until it had written them all.
bool ended_among_its_outputs(const fs::path& folder) {
  const std::vector<Progress> shards = read_progress(folder);
  return shards.size() == 1 && shards[0].shard.count == 1 && shards[0].state == RunState::Finished;
}

}  // namespace

Json make_manifest(const Plan& plan, const RankContext& rank) {
  const Job& job = plan.job();
  return {{"format", kManifestFormat},
          {"job", to_json(job)},
          {"models", model_entries(plan)},
          {"first_threshold", {{"value", job.threshold}, {"default", job.default_threshold}}},
          {"versions",
           {{"circuitsweep", CIRCUITSWEEP_VERSION},
            {"numerics", kNumericsVersion},
            {"rounding", kRoundingVersion},
            {"corrections", plan.corrections.size()},
            {"libtorch", CIRCUITSWEEP_TORCH_VERSION},
            {"hdf5", hdf5_version()},
            {"mpi", mpi_version()},
            {"compiler", __VERSION__}}},
          {"hardware",
           {{"device", rank.device.kind == DeviceKind::Cpu ? "cpu" : "cuda"},
            {"gpus", gpu_entries(rank.cards)},
            {"processor", processor_name()},
            {"ranks", rank.group.size()},
            {"threads", rank.threads}}}};
}

Corrections corrections_in(const Json& manifest) {
  if (manifest["format"] == 1) return {};
  return first_corrections(
      manifest.value(Json::json_pointer("/versions/corrections"), kUnrecordedCorrectionCount));
}

Json without_private_details(Json manifest, const fs::path& out) {
  manifest["job"] = with_portable_paths(manifest["job"], out);
  Json& hardware = manifest.at("hardware");
  hardware.erase("host");
  for (Json& gpu : hardware["gpus"]) gpu.erase("uuid");
  return manifest;
}

void write_manifest(const Json& manifest, const fs::path& folder) {
  write_file(folder / output::kManifest, manifest.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

Json read_manifest(const fs::path& out) {
  if (swap_was_cut_short(out)) {
    throw InputError(
        std::format("{}: a run is replacing its outputs, or ended while it did; running the job again writes "
                    "them from the store",
                    out.string()));
  }
  if (!fs::exists(out / output::kManifest))
    throw InputError(std::format("{} holds no finished run: it has no manifest.json", out.string()));
  return read_manifest_file(out / output::kManifest);
}

Graph graph_in_manifest(const Json& model) {
  const Json& shape = model.at("graph");
  const Graph graph{shape.at("layers"), shape.at("heads"), shape.at("parallel_block"),
                    shape.value("d_mlp", 0)};
  if (graph.layers <= 0 || graph.heads <= 0 || graph.d_mlp < 0)
    throw InputError(std::format("{} is no model's graph", shape.dump()));
  return graph;
}

std::optional<Json> first_threshold_of(const fs::path& out) {
  try {
    const fs::path path =
        swap_was_cut_short(out) ? StorePaths(out).pending_manifest : out / output::kManifest;
    return std::make_optional(read_manifest_file(path).at("first_threshold"));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

OutputNames changed_outputs(const fs::path& folder, const Json& manifest, const OutputNames& names) {
  if (!manifest.contains("outputs")) return {};
  const Json& written = manifest["outputs"];
  OutputNames changed;
  for (const auto& [name, checksum] : checksums_of(folder, names)) {
    if (!written.contains(name) || written[name] != checksum) changed.push_back(name);
  }
  return changed;
}

std::vector<std::string> output_faults(const fs::path& folder, const Json& manifest,
                                       const OutputNames& only) {
  if (manifest["format"] == 1 && ended_among_its_outputs(folder))
    return {std::format("{}: a run ended while it wrote the outputs; run the job again", folder.string())};
  OutputNames names = outputs_in(folder);
  std::erase_if(names, [&](const std::string& name) {
    return only.empty() ? name.starts_with(output::kCircuitsFolder) : !std::ranges::contains(only, name);
  });
  std::vector<std::string> faults;
  for (const std::string& name : changed_outputs(folder, manifest, names)) {
    faults.push_back(std::format(
        "{}: was edited, or is from another run than manifest.json; restore it, or run the job again",
        (folder / name).string()));
  }
  return faults;
}

void check_outputs(const fs::path& folder, const Json& manifest, const OutputNames& only) {
  if (const std::vector<std::string> faults = output_faults(folder, manifest, only); !faults.empty())
    throw InputError(faults.front());
}

Job job_of_run(const fs::path& out, const ModelFolders& given) {
  Json manifest = read_manifest(out);
  const std::string origin = out / output::kManifest;
  try {
    Job job = job_from_json(with_located_paths(manifest, out, given), origin);
    // The stored results are named by the kind of device that `auto` found.
    job.device = manifest["hardware"]["device"] == "cuda" ? DeviceKind::Cuda : DeviceKind::Cpu;
    if (manifest["format"] == 1) {  // That release scored every answer as it was written.
      for (DatasetEntry& dataset : job.datasets) dataset.spec.add_answer_space = false;
    }
    return job;
  } catch (const Json::exception& error) {
    throw InputError(std::format("{}: {}", origin, error.what()));
  }
}

}  // namespace circuitsweep
