#include <format>
#include <print>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/row_notes.h"
#include "cluster/stop.h"
#include "page/report.h"
#include "results/stages.h"
#include "run/messages.h"
#include "run/prepare.h"
#include "tables/earlier.h"
#include "tables/tables.h"

namespace circuitsweep {
namespace {

void note_device(const PlacedPlan& placed) {
  if (!placed.device.note.empty()) log_line("device: " + placed.device.note);
  if (placed.plan.job().cache && !placed.plan.inputs->uses_cache())
    log_line(std::format("cache: {}", kCacheUnusedOnGpu));
}

// Returns the exit code.
int finish_run(Plan& plan, const RankContext& rank, Sweep& sweep, const std::filesystem::path& out) {
  settle(plan, out);  // with the probes that other shards have stored
  const OutputsLock lock(out);
  const std::optional<SweepTables> tables = write_outputs(plan, rank, sweep, out);
  if (!tables) return sweep.progress().failures.empty() ? 0 : kExitFailure;
  write_run_report(out);
  sweep.mark_complete(tables->failed_cells);
  std::print("{}", tables->display);
  for (const auto& [status, cells] : tables->failed_cells)
    log_line(std::format("{} of {} cells {}", cells, plan.cells.size(), status));
  if (const std::string note = earlier_cells_note(out); !note.empty()) log_line(note);
  if (plan.grids.size() > 0 && std::filesystem::exists(out / output::kHtmlReport))
    log_line(std::format("the maps are drawn in {}", (out / output::kHtmlReport).string()));
  log_line(std::format("the results are in {}", out.string()));
  return tables->failed_cells.empty() ? 0 : kExitFailure;
}

}  // namespace

int run_command(const Group& group, const RunOptions& options) {
  return run_job(group, options, [&] { return read_job(options.job.file, options.job.overrides); });
}

int run_job(const Group& group, const RunOptions& options, const std::function<Job()>& read) {
  PlacedPlan placed =
      prepare_on_device(group, options.job.file, read, {.out = options.folder()}, options.pins);
  Plan& plan = placed.plan;
  if (group.is_root()) {
    note_rows(plan);
    note_device(placed);
  }
  const RankContext rank = set_up_rank(group, placed.device.cards);
  const Shard shard{.index = options.shard, .count = options.shards};
  Sweep sweep(plan, rank, options.folder(), InputFiles::Keep, shard);
  if (!sweep.run(cells_of(plan, shard))) {
    if (group.is_root())
      log_line(std::format("stopped after {}; the same command resumes", sweep.progress().summary()));
    return kExitStopped;
  }
  return from_root(group, [&] { return finish_run(plan, rank, sweep, options.folder()); });
}

}  // namespace circuitsweep
