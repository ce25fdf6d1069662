#include <algorithm>
#include <ctime>
#include <format>
#include <print>
#include <set>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "cli/commands.h"
#include "results/folder.h"
#include "results/progress.h"
#include "tables/display.h"
#include "tables/earlier.h"

namespace circuitsweep {
namespace {

std::vector<Fields> status_lines(const Progress& progress, bool in_use) {
  const bool killed = progress.state == RunState::Running && !in_use;
  const std::string shard = progress.shard.count > 1
                                ? std::format("shard {}/{}: ", progress.shard.index, progress.shard.count)
                                : "";
  const double age = std::max(0.0, std::difftime(std::time(nullptr), progress.updated));
  std::vector<Fields> lines{
      {"state", std::format("{}{}; last heard from {} ago", shard,
                            killed ? "ended before it was done; run it again to resume"
                                   : name_in(kRunStates, progress.state),
                            format_duration(age))},
      {"cells",
       std::format("{}, of which {} were stored before this run", progress.cells, progress.cells_at_start)},
      {"progress", std::format("{:.0f}%, {}", progress.is_finished() ? 100 : 100 * progress.fraction,
                               progress.summary())}};
  if (progress.trainings.size() > 1) lines.push_back({"training", join(progress.trainings, ", ")});
  if (progress.seconds > 0 && progress.units_done > 0) {
    lines.push_back({"rate", std::format("{:.1f} units a minute over {}",
                                         60 * static_cast<double>(progress.units_done) / progress.seconds,
                                         format_duration(progress.seconds))});
  }
  for (const auto& [status, cells] : progress.failed_cells)
    lines.push_back({"failures", std::format("{} cells {}", cells, status)});
  std::set<std::string> reasons;
  for (const auto& [key, reason] : progress.failures) {
    if (progress.failed_cells.empty() && reasons.insert(reason).second) lines.push_back({"failures", reason});
  }
  return lines;
}

}  // namespace

int status_command(const std::filesystem::path& folder) {
  const std::vector<Progress> shards = read_progress(folder);
  if (shards.empty()) throw InputError(std::format("{}: no sweep has run in this folder", folder.string()));
  for (const Progress& progress : shards)
    std::print("{}", aligned(status_lines(progress, folder_in_use(folder, progress.shard))));
  if (const auto waiting = shards.front().shard.count - std::ssize(shards); waiting > 0)
    std::println("{} of {} shards have not started", waiting, shards.front().shard.count);
  if (const std::string note = earlier_cells_note(folder); !note.empty()) std::print("{}", aligned({{note}}));
  return 0;
}

}  // namespace circuitsweep
