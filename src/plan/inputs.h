#pragma once

#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "circuit/files.h"
#include "circuitsweep/architecture.h"
#include "cluster/devices.h"
#include "data/encoder.h"
#include "job/job.h"
#include "model/hub.h"

namespace circuitsweep {

struct ModelFiles {
  ModelLocation location;
  ModelInput input;
  Architecture architecture;
  std::string hash;                // of config.json and the weights; empty until they have been read
  std::string stamp;               // of their sizes and times, by which a later change is noticed
  std::vector<double> magnitudes;  // empty until weigh_nodes has found a circuit that needs them

  ModelShape shape() const { return {Graph::of(architecture), architecture.d_model}; }
};

// Everything that a job names, read and checked, but for the weights. Indices are those of the job's lists.
struct Inputs {
  Job job;
  DeviceKind device = DeviceKind::Cpu;
  std::vector<ModelFiles> models;
  std::vector<Dataset> datasets;
  std::map<std::pair<int, int>, EncodedDataset> encoded;   // by model and dataset
  std::map<std::pair<int, int>, Circuit> fixed;            // by model and circuit
  std::map<std::tuple<int, int, Level>, Scores> imported;  // by model, circuit and level
};

// Each of these throws InputError. `file` is where the job was read from.
ModelLocation locate(const ModelEntry& model, const std::filesystem::path& file);
Inputs read_inputs(Job job, const std::vector<ModelLocation>& locations);
Inputs read_inputs(Job job, const std::filesystem::path& file);  // locating its models too
void hash_weights(ModelFiles& model);                            // which also checks the checkpoint's headers

GpuAccess gpu_access();

void weigh_nodes(Inputs& inputs);  // reads the weights of the models that a `magnitude` circuit applies to

std::string stamp_of(const std::vector<std::filesystem::path>& files);

}  // namespace circuitsweep
