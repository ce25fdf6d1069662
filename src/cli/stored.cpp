
#include <algorithm>
#include <chrono>
#include <ctime>
#include <format>
#include <print>
#include <set>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "cli/commands.h"
#include "cli/scratch.h"
#include "page/report.h"
#include "results/folder.h"
#include "results/progress.h"
#include "results/stages.h"
#include "tables/display.h"
#include "tables/manifest.h"

// The commands that look at what is on disk: status, report, export and cache.
namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

std::vector<Fields> status_lines(const Progress& progress, std::optional<bool> in_use) {
  const bool killed = progress.state == "running" && in_use == false;
  const std::string shard = progress.shard.count > 1
                                ? std::format("shard {}/{}: ", progress.shard.index, progress.shard.count)
                                : "";
  const double age = std::max(0.0, std::difftime(std::time(nullptr), progress.updated));
  std::vector<Fields> lines{
      {"state", std::format("{}{}; last heard from {} ago", shard,
                            killed ? "ended before it was done; run it again to resume" : progress.state,
                            format_duration(age))},
      {"cells",
       std::format("{}, of which {} were stored before this run", progress.cells, progress.cells_at_start)},
      {"progress", std::format("{:.0f}%, {}", progress.is_finished() ? 100 : 100 * progress.fraction,
                               progress.summary())}};
  if (progress.seconds > 0) {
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

// Of a finished run, without reading weights: the manifest has their hashes.
Inputs inputs_of_run(const fs::path& folder) {
  Inputs inputs = read_inputs(job_of_run(folder), folder / "manifest.json");
  Json manifest = read_manifest(folder);
  for (ModelFiles& model : inputs.models)
    model.hash = manifest["models"][model.input.name].value("weights", "");
  return inputs;
}

std::vector<const Cell*> matching_cells(const Plan& plan, const std::vector<std::string>& filters) {
  std::vector<const Cell*> cells(plan.cells.size());
  std::ranges::transform(plan.cells, cells.begin(), [](const Cell& cell) { return &cell; });
  for (const std::string& filter : filters) {
    const std::size_t equals = filter.find('=');
    const std::size_t column =
        std::ranges::find(kLabelColumns, filter.substr(0, equals)) - kLabelColumns.begin();
    if (equals == std::string::npos || column == kLabelColumns.size()) {
      throw InputError(std::format("{} is not KEY=VALUE with one of the keys {}", quote(filter),
                                   join(kLabelColumns, ", ")));
    }
    std::set<std::string> values;
    std::erase_if(cells, [&](const Cell* cell) {
      return *values.insert(cell_labels(plan, *cell)[column]).first != filter.substr(equals + 1);
    });
    if (cells.empty())
      throw InputError(
          std::format("no cell has {}; the values are {:.500}", quote(filter), join(values, ", ")));
  }
  return cells;
}

// The cell that the filters choose, or the first of several that hold the same circuit.
const Cell& chosen_cell(const Plan& plan, const std::vector<std::string>& filters) {
  const std::vector<const Cell*> cells = matching_cells(plan, filters);
  const auto circuit = [&](const Cell& cell) {
    const Trial trial = cell.raw == kNone ? Trial() : plan.trials[cell.raw];
    return std::tuple(trial.fixed, trial.scores, trial.level, trial.ranking, trial.count);
  };
  const Cell& first = *cells.front();
  const auto other =
      std::ranges::find_if(cells, [&](const Cell* cell) { return circuit(*cell) != circuit(first); });
  if (other != cells.end()) {
    throw InputError(std::format(
        "more than one circuit matches; add KEY=VALUE to choose between cells such as\n  {}\n  {}",
        describe(cell_labels(plan, first)), describe(cell_labels(plan, **other))));
  }
  return first;
}

CacheSettings cache_at(const fs::path& where) {
  if (fs::is_directory(where)) return {.path = where};
  if (!fs::exists(where))
    throw InputError(std::format("{}: no such cache folder or job file", where.string()));
  const Job job = read_job(where);
  if (!job.cache) throw InputError(std::format("{}: the job's cache is off", where.string()));
  return *job.cache;
}

std::string cache_size(const std::vector<CacheFile>& files) {
  return std::format("{} files, {}", files.size(), format_bytes(total_bytes(files)));
}

}  // namespace

int status_command(const fs::path& folder) {
  const std::vector<Progress> shards = read_progress(folder);
  if (shards.empty()) throw InputError(std::format("{}: no sweep has run in this folder", folder.string()));
  const std::optional<bool> in_use = folder_in_use(folder);
  for (const Progress& progress : shards) std::print("{}", aligned(status_lines(progress, in_use)));
  if (const auto waiting = shards.front().shard.count - std::ssize(shards); waiting > 0) {
    std::print("{} of {} shards have not started\n", waiting, shards.front().shard.count);
  }
  return 0;
}

int report_command(const std::vector<fs::path>& folders, fs::path out) {
  if (out.empty()) out = folders.size() == 1 ? folders.front() : "out/report";
  write_report(folders, out);
  std::print("{}\n{}\n", (out / "report.html").string(), (out / "report.md").string());
  return 0;
}

int export_command(const fs::path& folder, const std::vector<std::string>& filters, const fs::path& file) {
  const auto inputs = std::make_shared<Inputs>(inputs_of_run(folder));
  Plan plan = make_plan(inputs);
  settle(plan, folder);
  const Results results(plan, folder);
  const Cell& cell = chosen_cell(plan, filters);
  if (cell.raw == kNone || !results.has_cell(cell)) {
    throw InputError(
        std::format("{} holds no circuit for {}: see its status, or whether its data has changed since",
                    folder.string(), describe(cell_labels(plan, cell))));
  }
  const Trial& trial = plan.trials[cell.raw];
  if (!trial.fixed && plan.scores[trial.scores].magnitudes != nullptr) weigh_nodes(*inputs);
  const std::optional<Scores> scores =
      trial.fixed ? std::nullopt : std::optional(results.scores(trial.scores));
  const Circuit circuit = scores ? top(rank(*scores, trial.level, trial.ranking), trial.count) : *trial.fixed;
  const ScratchFolder scratch;
  const fs::path path = file.empty() ? scratch.path() / "circuit.json" : file;
  write_graph_json(path, plan.inputs->models[plan.families[cell.family].model].shape(),
                   scores ? &*scores : nullptr, &circuit);
  if (file.empty()) std::print("{}", read_file(path, kMaxCircuitFileBytes));
  return 0;
}

int cache_list_command(const fs::path& where) {
  const std::vector<CacheFile> files = list_cache(cache_at(where).path);
  std::vector<Fields> lines{{"file", "size", "last used", "model"}};
  for (const CacheFile& file : files) {
    const std::chrono::duration<double> age = fs::file_time_type::clock::now() - file.used;
    lines.push_back({file.path.string(), format_bytes(file.bytes), format_duration(age.count()) + " ago",
                     file.complete ? cached_model(file) : "(unfinished)"});
  }
  std::print("{}{}\n", files.empty() ? "" : aligned(lines), cache_size(files));
  return 0;
}

int cache_prune_command(const fs::path& where, std::optional<std::uint64_t> limit) {
  const CacheSettings cache = cache_at(where);
  const std::string before = cache_size(list_cache(cache.path));
  std::print("was {}; now {}\n", before, cache_size(prune_cache(cache.path, limit.value_or(cache.limit))));
  return 0;
}

}  // namespace circuitsweep
