#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "results/cell_records.h"
#include "results/input_files.h"
#include "results/progress.h"
#include "run/rank.h"
#include "run/self_check.h"
#include "schedule/work.h"

namespace circuitsweep {

// The shard's cells. The job's evaluated samples, one per model, dataset and seed, go to the shards in turn.
Indices<Cell> cells_of(const Plan& plan, Shard shard);

// Whether a sweep keeps what `verify` needs to find the job's files again (results/input_files.h).
enum class InputFiles { Keep, Leave };

// Runs a plan's stages into an output folder, which stays locked as long as this object lives. Every rank
// makes one. The constructor and run() throw GroupError.
class Sweep {
 public:
  Sweep(Plan& plan, const RankContext& rank, std::filesystem::path out, InputFiles input_files,
        Shard shard = {});

  // Computes and stores what the cells lack. Returns false if it was asked to stop first. If cells are
  // pending, the plan is replaced after each stage (results/stages.h).
  bool run(const Indices<Cell>& cells);

  // These are for rank 0.
  const Progress& progress() const { return progress_; }
  const InputCopies& input_copies() const { return input_copies_.value(); }  // once it has run and kept them
  Failures failures() const;  // including those of the other shards that have finished
  void mark_complete(std::map<std::string, std::size_t> failed_cells);  // once the outputs are written

 private:
  enum class Stage { Probes, Last };  // for the pending cells' probes, or for the cells that are not pending

  bool run_stages(const Indices<Cell>& cells);
  bool replan_with_stored_probes();
  bool run_stage(const Indices<Cell>& cells, Stage stage);
  Backlog stage_backlog(Indices<Cell> cells, Stage stage);

  Plan& plan_;
  const RankContext& rank_;
  std::filesystem::path out_;
  InputFiles input_files_;
  std::optional<FolderLock> lock_;
  std::optional<InputCopies> input_copies_;
  Progress progress_;
  SelfCheck self_check_{rank_};
};

}  // namespace circuitsweep
