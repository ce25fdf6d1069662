#pragma once

#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "circuit/files.h"
#include "circuitsweep/architecture.h"
#include "circuitsweep/device.h"
#include "data/encoder.h"
#include "job/job.h"
#include "model/hub.h"

namespace circuitsweep {

struct ModelFiles {
  ModelLocation location;
  ModelInput input;
  Architecture architecture;
  std::string hash;                // of config.json and the weights; empty until hash_weights has read them
  std::string stamp;               // a hash of those files' sizes and times, to notice a later change
  std::vector<double> magnitudes;  // [sources]; read only if a `magnitude` circuit needs them

  ModelShape shape() const { return ModelShape::of(architecture); }
};

struct CircuitFile {
  Circuit circuit;
  std::string key;
  int entry = 0;  // the job's circuit that names the file
};

struct ScoreFile {
  Scores scores;
  std::string key;
};

// All that a job names except the weights, read and checked. Indices are those of the job's lists.
struct Inputs {
  Job job;
  DeviceKind device = DeviceKind::Cpu;  // under `auto`, the CPU until run/prepare.h has chosen
  std::vector<ModelFiles> models;
  std::vector<Dataset> datasets;
  std::map<Site, EncodedDataset> encoded;
  std::map<std::pair<int, int>, CircuitFile> circuit_files;      // by model and circuit
  std::map<std::tuple<int, int, Level>, ScoreFile> score_files;  // by model, circuit and level

  // A GPU recomputes reference runs faster than a disk gives them, so it has a cache only if the job insists.
  bool uses_cache() const { return job.cache && (device == DeviceKind::Cpu || job.cache->on_gpu); }
};

// Each of these throws InputError. `file` is where the job was read from.
ModelLocation locate(const ModelEntry& model, const std::filesystem::path& file);
std::vector<ModelLocation> locate_models(const Job& job, const std::filesystem::path& file);
Inputs read_inputs(Job job, const std::vector<ModelLocation>& locations);
Inputs read_inputs(Job job, const std::filesystem::path& file);  // locates the models too
void hash_weights(ModelFiles& model);                            // checks the checkpoint's headers too
void read_needed_magnitudes(Inputs& inputs);  // of the models that a `magnitude` circuit applies to

std::string stamp_of(const std::vector<std::filesystem::path>& files);

}  // namespace circuitsweep
