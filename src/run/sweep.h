#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "results/folder.h"
#include "results/progress.h"
#include "run/worker.h"
#include "schedule/work.h"

namespace circuitsweep {

// Which cells are the shard's. Shards take turns at the job's models, datasets and seeds.
std::vector<bool> cells_of(const Plan& plan, Shard shard);

// A plan's claim on an output folder, which lasts as long as this object. Every rank makes one.
// Its constructor and run() throw GroupError.
class Sweep {
 public:
  Sweep(Plan& plan, const RankContext& rank, std::filesystem::path out, Shard shard = {});

  // Computes and stores what the wanted cells lack. Returns false where it was asked to stop first.
  // Where cells are pending, the plan is replaced (stages.h).
  bool run(const std::vector<bool>& wanted);

  // For rank 0.
  Progress& progress() { return progress_; }
  Failures failures() const;  // those of finished shards too

 private:
  bool resolve(const std::vector<bool>& wanted);
  Backlog stage_backlog(const std::vector<bool>& wanted, bool last);
  bool run_stage(const std::vector<bool>& wanted, bool last);

  Plan& plan_;
  RankContext rank_;
  std::filesystem::path out_;
  std::optional<FolderLock> lock_;
  Progress progress_;
};

}  // namespace circuitsweep
