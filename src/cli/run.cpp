
#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>
#include <print>

#include "base/files.h"
#include "base/log.h"
#include "base/random.h"
#include "cli/commands.h"
#include "cli/scratch.h"
#include "cluster/stop.h"
#include "page/report.h"
#include "results/stages.h"
#include "run/prepare.h"
#include "run/resources.h"
#include "run/sweep.h"
#include "tables/arrays.h"
#include "tables/compare.h"
#include "tables/display.h"
#include "tables/manifest.h"
#include "tables/tables.h"

// The commands that compute: run, verify, and compare, whose report verify shares.
namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

void note_dropped_rows(const Plan& plan) {
  for (const auto& [at, dataset] : plan.inputs->encoded) {
    const auto dropped = std::ranges::count(dataset.pairs, std::optional<Pair>());
    if (dropped == 0) continue;
    log_line(std::format("{} of the {} rows of {} are misaligned for {}, and are dropped", dropped,
                         dataset.pairs.size(), dataset.name, plan.job().models[at.first].name));
  }
}

// Writes all the files but the manifest and the report, and returns the tables without their text. Writes
// none where a cell is not settled, as is so until the last shard ends.
std::optional<SweepTables> write_results(const Plan& plan, Sweep& sweep, const fs::path& out) {
  Results results(plan, out);
  Scorer scorer(plan, results, sweep.failures());
  const auto open =
      std::ranges::count_if(plan.cells, [&](const Cell& cell) { return !scorer.is_settled(cell); });
  if (open > 0) {
    if (sweep.progress().shard.count == 1)
      throw std::runtime_error("stored results were lost or damaged during the run; run the job again");
    log_line(
        std::format("this shard is finished; the last one writes the tables, and {} cells are left", open));
    return std::nullopt;
  }
  SweepTables tables = make_tables(plan, scorer);
  write_results_h5(plan, results, scorer, out / "results.h5");
  if (const std::size_t left_out = write_circuits(plan, results, out / "circuits"); left_out > 0) {
    log_line(std::format("circuits/ is full at {}; `export` writes the other {}",
                         format_bytes(kCircuitFolderBytes), left_out));
  }
  for (const auto& [name, text] : tables.files) write_file(out / name, text);
  tables.files.clear();  // the report needs as much memory again
  return tables;
}

int write_outputs(Plan& plan, const RankContext& rank, Sweep& sweep, const fs::path& out) {
  Progress& progress = sweep.progress();
  settle(plan, out);  // with what other shards have found
  const std::optional<SweepTables> tables = write_results(plan, sweep, out);
  if (!tables) return progress.failures.empty() ? 0 : kExitFailure;
  write_manifest(make_manifest(plan, rank), out);
  write_run_report(out);
  progress.failed_cells = tables->failed_cells;
  progress.state = "complete";
  write_progress(out, progress);
  if (progress.shard.count == 1 && progress.failures.empty()) remove_leftovers(out);

  std::print("{}", tables->display);
  for (const auto& [status, cells] : tables->failed_cells)
    log_line(std::format("{} of {} cells {}", cells, plan.cells.size(), status));
  log_line(std::format("the results are in {}", out.string()));
  return tables->failed_cells.empty() ? 0 : kExitFailure;
}

// At least one cell, and the same ones every time.
std::vector<bool> sample_cells(std::size_t cells, double share) {
  std::vector<std::size_t> order(cells);
  std::iota(order.begin(), order.end(), 0);  // NOLINT(modernize-use-ranges): ranges::iota is C++23
  Random(0).shuffle(order);
  order.resize(static_cast<std::size_t>(std::ceil(share * static_cast<double>(cells))));
  std::vector<bool> wanted(cells);
  for (const std::size_t cell : order) wanted[cell] = true;
  return wanted;
}

int print_differences(const std::vector<std::string>& settings, const std::vector<std::string>& cells,
                      std::size_t compared) {
  constexpr std::size_t kShown = 50;
  for (const auto& [kind, lines] : {std::pair("setting", &settings), std::pair("cell", &cells)}) {
    for (std::size_t i = 0; i < std::min(lines->size(), kShown); ++i)
      std::print("{}", aligned({{kind, (*lines)[i]}}));
    if (lines->size() > kShown) std::print("{}  and {} more\n", kind, lines->size() - kShown);
  }
  std::print("{}\n", cells.empty() ? std::format("all {} cells agree", compared)
                                   : std::format("{} cells differ", cells.size()));
  return cells.empty() ? 0 : kExitFailure;
}

int compare_with_stored(const Plan& plan, const RankContext& rank, Scorer& scorer,
                        const std::vector<bool>& wanted, const CompareOptions& options) {
  std::vector<Fields> fresh{sweep_header()};
  for (std::size_t cell = 0; cell < wanted.size(); ++cell) {
    if (wanted[cell]) fresh.push_back(sweep_row(plan, plan.cells[cell], scorer.score(plan.cells[cell])));
  }
  std::vector<Fields> stored = read_table(options.folder / "sweep.csv");
  if (options.sample < 1 && stored.size() == wanted.size() + 1) {
    std::vector<Fields> sampled{stored.front()};
    for (std::size_t cell = 0; cell < wanted.size(); ++cell) {
      if (wanted[cell]) sampled.push_back(std::move(stored[cell + 1]));
    }
    stored = std::move(sampled);
  }
  const Json before = read_manifest(options.folder);
  Json now = make_manifest(plan, rank);
  // The job differs only in being pinned, and in having no cache.
  for (const char* key : {"job", "first_threshold"}) now[key] = before[key];
  return print_differences(differing_settings(before, now), differing_cells(stored, fresh, options.tolerance),
                           fresh.size() - 1);
}

}  // namespace

int run_command(const Group& group, const RunOptions& options) {
  return run_job(group, options, [&] { return read_job(options.job.file, options.job.overrides); });
}

int run_job(const Group& group, const RunOptions& options, const std::function<Job()>& read) {
  Plan plan = prepare(group, options.job.file, read, MissingWeights::Fetch);
  if (group.is_root()) note_dropped_rows(plan);
  const Resources resources(group, plan.inputs->device);
  const Shard shard{options.shard, options.shards};
  Sweep sweep(plan, resources.context(), options.folder(), shard);
  if (!sweep.run(cells_of(plan, shard))) {
    if (group.is_root())
      log_line(std::format("stopped after {}; the same command resumes", sweep.progress().summary()));
    return kExitStopped;
  }
  return from_root(group, [&] { return write_outputs(plan, resources.context(), sweep, options.folder()); });
}

int verify_command(const Group& group, const CompareOptions& options) {
  const auto read = [&] {
    Job job = job_of_run(options.folder);
    job.cache.reset();
    return job;
  };
  Plan plan = prepare(group, options.folder / "manifest.json", read, MissingWeights::Fetch);
  const Resources resources(group, plan.inputs->device);
  const ScratchFolder scratch;  // each rank's own: only rank 0's receives whole results
  const std::vector<bool> wanted = sample_cells(plan.cells.size(), options.sample);
  Sweep sweep(plan, resources.context(), scratch.path());
  if (!sweep.run(wanted)) return kExitStopped;
  return from_root(group, [&] {
    Results results(plan, scratch.path());
    Scorer scorer(plan, results, sweep.failures());
    return compare_with_stored(plan, resources.context(), scorer, wanted, options);
  });
}

int compare_command(const CompareOptions& options) {
  const std::vector<std::string> settings =
      differing_settings(read_manifest(options.folder), read_manifest(options.other));
  const std::vector<Fields> first = read_table(options.folder / "sweep.csv");
  return print_differences(settings,
                           differing_cells(first, read_table(options.other / "sweep.csv"), options.tolerance),
                           first.size() - 1);
}

}  // namespace circuitsweep
