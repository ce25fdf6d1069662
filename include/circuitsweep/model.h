#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "circuitsweep/engine.h"

namespace circuitsweep {

struct ModelOptions {
  Precision precision = Precision::Float32;
  Device device;
  int threads = 0;  // 0: the cores that this process may use
};

// The columns of sweep.csv with these names.
struct CircuitScore {
  double clean = 0;
  double corrupt = 0;
  double empty = 0;
  double full = 0;
  double raw = 0;
  std::optional<double> score;  // empty if `full` and `empty` do not differ
  std::optional<double> ci_low;
  std::optional<double> ci_high;
  std::optional<double> row_error;
  std::string verdict;  // "met", "not met", "inconclusive" or "no claim"; else empty, as `score` then is
  std::string note;
};

// A loaded model, for scoring circuits in one process with no job, cache or output folder. For one caller at
// a time. Its members throw InputError on bad input.
class Model {
 public:
  // A folder, or a hub id, which is downloaded if need be.
  explicit Model(const std::string& name, const ModelOptions& options = {});

  const Architecture& architecture() const { return checkpoint_.architecture(); }
  Engine& engine() { return engine_; }

  // Every row of a data file or a built-in task, and a circuit file, as a job reads them by default.
  std::vector<Pair> read_pairs(const std::string& dataset) const;
  Circuit read_circuit(const std::filesystem::path& file) const;

  // `pairs` are any of those that read_pairs gave. Throws NumericError if a metric is not finite.
  CircuitScore score(const Circuit& circuit, std::span<const Pair> pairs, Intervention intervention = {},
                     Metric metric = Metric::LogitDiff, double threshold = 0.7);

 private:
  std::filesystem::path folder_;
  Checkpoint checkpoint_;
  DeviceKind device_;
  Engine engine_;
};

}  // namespace circuitsweep
