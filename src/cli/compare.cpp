#include <algorithm>
#include <cmath>
#include <format>
#include <print>

#include "base/random.h"
#include "cli/commands.h"
#include "cli/scratch.h"
#include "cluster/stop.h"
#include "run/messages.h"
#include "run/prepare.h"
#include "run/sweep.h"
#include "tables/compare.h"
#include "tables/display.h"
#include "tables/manifest.h"
#include "tables/tables.h"

namespace circuitsweep {
namespace {

// A fraction of the cells, in order. It is at least one cell, and the same cells every time.
Indices<Cell> sample_cells(const Plan& plan, double fraction) {
  Indices<Cell> cells(std::from_range, plan.cells.indices());
  Random(0).shuffle(cells);
  cells.resize(static_cast<std::size_t>(std::ceil(fraction * plan.cells.size())));
  std::ranges::sort(cells);
  return cells;
}

// Returns the exit code.
int print_differences(const std::vector<std::string>& settings, const std::vector<std::string>& cells,
                      std::size_t compared) {
  constexpr std::size_t kShown = 50;
  for (const auto& [kind, lines] : {std::pair("setting", &settings), std::pair("cell", &cells)}) {
    for (std::size_t i = 0; i < std::min(lines->size(), kShown); ++i)
      std::print("{}", aligned({{kind, (*lines)[i]}}));
    if (lines->size() > kShown) std::println("{}  and {} more", kind, lines->size() - kShown);
  }
  std::println("{}", cells.empty() ? std::format("all {} cells agree", compared)
                                   : std::format("{} cells differ", cells.size()));
  return cells.empty() ? 0 : kExitFailure;
}

int compare_with_stored(const Plan& plan, const RankContext& rank, Scorer& scorer, const Indices<Cell>& cells,
                        const CompareOptions& options) {
  std::vector<Fields> fresh{column_names<SweepRow>()};
  for (const Index<Cell> cell : cells)
    fresh.push_back(sweep_row(plan, plan.cells[cell], scorer.score(plan.cells[cell])));
  std::vector<Fields> stored = read_table(options.folder / output::kSweep);
  if (options.sample < 1 && stored.size() == plan.cells.size() + 1) {
    std::vector<Fields> sampled{stored.front()};
    for (const Index<Cell> cell : cells) sampled.push_back(std::move(stored[cell.value + 1]));
    stored = std::move(sampled);
  }
  const Json before = read_manifest(options.folder);
  Json now = make_manifest(plan, rank);
  // The job that was run differs from the manifest's only in its pinned commits and in having no cache.
  for (const char* key : {"job", "first_threshold"}) now[key] = before[key];
  return print_differences(differing_settings(before, now), differing_cells(stored, fresh, options.tolerance),
                           fresh.size() - 1);
}

}  // namespace

int verify_command(const Group& group, const CompareOptions& options) {
  const auto read = [&] {
    Job job = job_of_run(options.folder);
    job.cache.reset();
    return job;
  };
  Plan plan = prepare(group, options.folder / output::kManifest, read, MissingWeights::Fetch);
  const RankContext rank = set_up_rank(group, plan.inputs->device);
  const ScratchFolder scratch;  // one per rank; the whole results are in rank 0's
  const Indices<Cell> cells = sample_cells(plan, options.sample);
  Sweep sweep(plan, rank, scratch.path());
  if (!sweep.run(cells)) return kExitStopped;
  return from_root(group, [&] {
    Results results(plan, scratch.path());
    Scorer scorer(plan, results, sweep.failures());
    return compare_with_stored(plan, rank, scorer, cells, options);
  });
}

int compare_command(const CompareOptions& options) {
  const std::vector<std::string> settings =
      differing_settings(read_manifest(options.folder), read_manifest(options.other));
  const std::vector<Fields> first = read_table(options.folder / output::kSweep);
  return print_differences(
      settings, differing_cells(first, read_table(options.other / output::kSweep), options.tolerance),
      first.size() - 1);
}

}  // namespace circuitsweep
