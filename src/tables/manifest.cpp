#include "tables/manifest.h"

#include <format>

#include "base/files.h"
#include "circuitsweep/error.h"
#include "cluster/machine.h"
#include "plan/keys.h"
#include "results/folder.h"
#include "store/hdf5.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kMaxManifestBytes = std::size_t{256} << 20;

Json dataset_entry(const EncodedDataset& dataset) {
  std::vector<const Pair*> pairs;
  for (const std::optional<Pair>& pair : dataset.pairs) {
    if (pair) pairs.push_back(&*pair);
  }
  return {{"tokens", key_of(pairs)},
          {"rows", dataset.pairs.size()},
          {"dropped", dataset.pairs.size() - pairs.size()},
          {"substituted", dataset.substituted}};
}

Json model_entries(const Inputs& inputs) {
  const Job& job = inputs.job;
  Json models = Json::object();
  const auto entry = [&](int model) -> Json& { return models[job.models[model].name]; };
  for (int model = 0; model < std::ssize(job.models); ++model) {
    const Graph graph = inputs.models[model].shape().graph;
    entry(model) = {
        {"graph",
         {{"layers", graph.layers}, {"heads", graph.heads}, {"parallel_block", graph.parallel_block}}},
        {"weights", inputs.models[model].hash},
        {"commit", inputs.models[model].location.commit}};
  }
  for (const auto& [site, dataset] : inputs.encoded)
    entry(site.model)["datasets"][job.datasets[site.dataset].name] = dataset_entry(dataset);
  for (const auto& [at, file] : inputs.circuit_files)
    entry(at.first)["circuits"][job.circuits[at.second].name] = file.key;
  for (const auto& [at, file] : inputs.score_files) {
    const auto [model, circuit, level] = at;
    entry(model)["circuits"][job.circuits[circuit].name][name_in(kLevels, level)] = file.key;
  }
  return models;
}

}  // namespace

Json make_manifest(const Plan& plan, const RankContext& rank) {
  const Job& job = plan.job();
  return {{"format", kManifestFormat},
          {"job", to_json(job)},
          {"models", model_entries(*plan.inputs)},
          {"first_threshold", {{"value", job.threshold}, {"default", job.default_threshold}}},
          {"versions",
           {{"circuitsweep", CIRCUITSWEEP_VERSION},
            {"numerics", kNumericsVersion},
            {"rounding", kRoundingVersion},
            {"libtorch", CIRCUITSWEEP_TORCH_VERSION},
            {"hdf5", hdf5_version()},
            {"mpi", mpi_version()},
            {"compiler", __VERSION__}}},
          {"hardware",
           {{"device", rank.device.kind == DeviceKind::Cpu ? "cpu" : "cuda"},
            {"gpus", rank.gpus},
            {"processor", processor_name()},
            {"host", host_name()},
            {"ranks", rank.group.size()},
            {"threads", rank.threads}}}};
}

void write_manifest(Json manifest, const fs::path& out) {
  try {
    manifest["first_threshold"] = read_manifest(out).at("first_threshold");
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): this is the first run
  }
  write_file(out / output::kManifest, manifest.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

Json read_manifest(const fs::path& out) {
  const fs::path path = out / output::kManifest;
  if (!fs::exists(path))
    throw InputError(std::format("{} holds no finished run: it has no manifest.json", out.string()));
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

Job job_of_run(const fs::path& out) {
  Json manifest = read_manifest(out);
  Job job = job_from_json(manifest["job"], (out / output::kManifest).string());
  // The stored results are named by the kind of device that `auto` found.
  job.device = manifest["hardware"]["device"] == "cuda" ? DeviceKind::Cuda : DeviceKind::Cpu;
  for (ModelEntry& model : job.models) {
    const Json& commit = manifest["models"][model.name]["commit"];
    if (model.is_folder() || !commit.is_string()) continue;
    model.source = model.source.substr(0, model.source.find('@')) + '@' + commit.get<std::string>();
  }
  return job;
}

}  // namespace circuitsweep
