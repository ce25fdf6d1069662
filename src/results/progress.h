#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/named.h"
#include "circuitsweep/device.h"
#include "results/folder.h"

namespace circuitsweep {

using Failures = std::map<std::string, std::string>;  // the reason, by the key of a trial or of scores

// A run is Finished once it has tried all of its cells, and Complete once it has also written the tables.
enum class RunState { Running, Stopped, Finished, Complete };
inline constexpr auto kRunStates = std::to_array<Named<RunState>>({
    {"running", RunState::Running},
    {"stopped", RunState::Stopped},
    {"finished", RunState::Finished},
    {"complete", RunState::Complete},
});

// What a run, or one shard of it, tells `status` and the other shards.
struct Progress {
  std::string plan;  // the plan's fingerprint
  Shard shard;
  DeviceKind device = DeviceKind::Cpu;
  RunState state = RunState::Running;
  std::size_t cells = 0;           // of this shard
  std::size_t cells_at_start = 0;  // how many of them were stored already
  std::size_t units = 0;
  std::size_t units_done = 0;
  double fraction = 0;  // of the work that was left at the start
  double seconds = 0;
  std::vector<std::string> trainings;  // those in progress, each as in "fit 43%"
  std::int64_t updated = 0;            // Unix time
  Failures failures;
  std::map<std::string, std::size_t> failed_cells;  // by status, once the tables are written

  bool is_finished() const { return state == RunState::Finished || state == RunState::Complete; }
  std::string summary() const;  // "3 of 40 units, 20 s left"
};

void write_progress(const std::filesystem::path& out, const Progress& progress);

// The progress of each shard that has started, in order, of the plan that was run last.
std::vector<Progress> read_progress(const std::filesystem::path& out);

std::string format_duration(double seconds);  // "20 s", "5 min", "3.5 h"

}  // namespace circuitsweep
