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
  log_line(std::format("the results are in {}", out.string()));
  return tables->failed_cells.empty() ? 0 : kExitFailure;
}

}  // namespace

int run_command(const Group& group, const RunOptions& options) {
  return run_job(group, options, [&] { return read_job(options.job.file, options.job.overrides); });
}

int run_job(const Group& group, const RunOptions& options, const std::function<Job()>& read) {
  Plan plan = prepare(group, options.job.file, read, MissingWeights::Fetch, options.pins);
  if (group.is_root()) note_rows(plan);
  const RankContext rank = set_up_rank(group, plan.inputs->device);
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
