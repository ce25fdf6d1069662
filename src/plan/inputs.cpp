#include "plan/inputs.h"

#include <algorithm>
#include <format>

#include "base/hash.h"
#include "base/text.h"
#include "circuitsweep/checkpoint.h"
#include "circuitsweep/error.h"
#include "engine/magnitude.h"
#include "plan/keys.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

ModelFiles read_model(const ModelEntry& entry, const ModelLocation& location) {
  ModelConfig config = read_model_config(location.folder);
  return {.location = location,
          .input = {.name = entry.name,
                    .folder = location.folder,
                    .vocab = config.architecture.vocab,
                    .context = config.architecture.context,
                    .config_bos = config.bos_token,
                    .prompt = entry.prompt},
          .architecture = std::move(config.architecture)};
}

ScoreFile read_score_file(const Job& job, const CircuitEntry& entry, const ModelShape& shape, Level level) {
  Scores scores = read_scores(entry.path, shape, level);
  if (!entry.negated && looks_negated(scores) && std::ranges::contains(job.rankings, Ranking::Signed)) {
    throw InputError(std::format(
        "{}: the scores in {} have a negative total, and `signed` ranking needs to know their sign: say "
        "`helpful: negative` or `helpful: positive`",
        entry.origin, entry.path.string()));
  }
  if (entry.negated == true) negate(scores);
  const std::string key = key_of(scores);
  return {std::move(scores), key};
}

void read_circuit_files(Inputs& inputs, int model) {
  const Job& job = inputs.job;
  const ModelShape shape = inputs.models[model].shape();
  for (int index = 0; index < std::ssize(job.circuits); ++index) {
    const CircuitEntry& entry = job.circuits[index];
    const auto applies = [&](const DatasetEntry& dataset) {
      return entry.applies_to(job.models[model], dataset);
    };
    if (std::ranges::none_of(job.datasets, applies)) continue;
    if (entry.method == Method::File) {
      const Circuit circuit = read_circuit(entry.path, shape);
      inputs.circuit_files.emplace(std::pair(model, index), CircuitFile{circuit, key_of(circuit), index});
    } else if (entry.method == Method::Scores) {
      for (const Level level : entry.levels)
        inputs.score_files[{model, index, level}] = read_score_file(job, entry, shape, level);
    }
  }
}

// The positions to which the `file` circuits at a site limit their nodes. A map reads any that a row has.
UsedPositions used_positions(const Inputs& inputs, Site site) {
  const Job& job = inputs.job;
  std::set<std::string> used;
  for (int index = 0; index < std::ssize(job.circuits); ++index) {
    const auto file = inputs.circuit_files.find({site.model, index});
    if (file == inputs.circuit_files.end() ||
        !job.circuits[index].applies_to(job.models[site.model], job.datasets[site.dataset]))
      continue;
    for (const auto& [node, names] : file->second.circuit.positions()) used.insert_range(names);
  }
  const auto by_position = [](Map map) { return traits(map).by_position; };
  return used.empty() && std::ranges::any_of(job.maps, by_position) ? UsedPositions() : used;
}

}  // namespace

ModelLocation locate(const ModelEntry& model, const fs::path& file) {
  return with_origin(model.origin, [&] { return locate_model(model.source, file.parent_path()); });
}

std::vector<ModelLocation> locate_models(const Job& job, const fs::path& file) {
  return {std::from_range,
          job.models | std::views::transform([&](const ModelEntry& model) { return locate(model, file); })};
}

Inputs read_inputs(Job job, const std::vector<ModelLocation>& locations) {
  Inputs inputs{.job = std::move(job)};
  inputs.device = inputs.job.device.value_or(DeviceKind::Cpu);
  for (const DatasetEntry& dataset : inputs.job.datasets)
    inputs.datasets.push_back(read_dataset(dataset.spec));
  for (int model = 0; model < std::ssize(locations); ++model) {
    const ModelEntry& entry = inputs.job.models[model];
    Encoder encoder(inputs.models.emplace_back(read_model(entry, locations[model])).input);
    read_circuit_files(inputs, model);
    for (int dataset = 0; dataset < std::ssize(inputs.datasets); ++dataset) {
      if (!inputs.job.datasets[dataset].applies_to(entry)) continue;
      inputs.encoded[{model, dataset}] =
          encoder.encode(inputs.datasets[dataset], used_positions(inputs, {model, dataset}));
    }
  }
  return inputs;
}

Inputs read_inputs(Job job, const fs::path& file) {
  const std::vector<ModelLocation> locations = locate_models(job, file);
  return read_inputs(std::move(job), locations);
}

void hash_weights(ModelFiles& model) {
  const Checkpoint checkpoint(model.location.folder);
  model.architecture = checkpoint.architecture();
  model.stamp = stamp_of(checkpoint.files());
  Hasher hasher;
  for (const fs::path& file : checkpoint.files()) hasher.add_file(file);
  model.hash = hasher.hex();
}

void read_needed_magnitudes(Inputs& inputs) {
  for (ModelFiles& model : inputs.models) {
    const auto needs = [&](const CircuitEntry& circuit) {
      return circuit.method == Method::Magnitude && circuit.models.contains(model.input.name);
    };
    if (std::ranges::any_of(inputs.job.circuits, needs))
      model.magnitudes = read_magnitudes(model.location.folder);
  }
}

std::string stamp_of(const std::vector<fs::path>& files) {
  Hasher hasher;
  for (const fs::path& file : files) {
    hasher.add(fs::file_size(file)).add(fs::last_write_time(file).time_since_epoch().count());
  }
  return hasher.hex();
}

}  // namespace circuitsweep
