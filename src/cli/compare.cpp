#include <algorithm>
#include <cmath>
#include <format>
#include <print>
#include <ranges>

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
#include "tables/map_rows.h"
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

// The lines of sweep.csv and of maps.csv, each with its header first.
struct CellLines {
  std::vector<Fields> sweep{column_names<SweepRow>()};
  std::vector<Fields> maps{column_names<MapRow>()};
};

// What a folder says of its run. The files are checked last (tables/manifest.h).
struct StoredRun {
  explicit StoredRun(const std::filesystem::path& folder)
      : manifest(read_manifest(folder)),
        lines{read_sweep(folder), read_maps(folder)},
        faults(output_faults(folder, manifest)) {}

  Json manifest;
  CellLines lines;
  std::vector<std::string> faults;
};

void print_some(const char* kind, const std::vector<std::string>& lines) {
  constexpr std::size_t kShown = 50;
  for (const std::string& line : lines | std::views::take(kShown)) std::print("{}", aligned({{kind, line}}));
  if (lines.size() > kShown) std::println("{}  and {} more", kind, lines.size() - kShown);
}

// Compares a stored run with another's manifest and tables, and returns the exit code.
int print_differences(const StoredRun& run, const Json& manifest, const CellLines& lines, double tolerance) {
  std::vector<std::string> cells = differing_cells(run.lines.sweep, lines.sweep, tolerance);
  cells.append_range(differing_map_cells(run.lines.maps, lines.maps, tolerance));
  print_some("setting", differing_settings(run.manifest, manifest));
  print_some("cell", cells);
  print_some("file", run.faults);
  if (const Fields names = columns_left_out(run.lines.sweep.front(), lines.sweep.front()); !names.empty())
    print_some("not compared", {join(names, ", ") + ": the tables are from different releases"});
  if (!cells.empty()) {
    std::println("{} cells differ", cells.size());
  } else if (!run.faults.empty()) {
    std::println("not every file is as its run wrote it");
  } else {
    std::println("all {} cells agree", lines.sweep.size() - 1 + lines.maps.size() - 1);
  }
  return cells.empty() && run.faults.empty() ? 0 : kExitFailure;
}

// Leaves a table only its header and the lines of `cells`, if it has one line for each of the plan's `count`
// cells from `first` on.
void keep_lines_of(const Indices<Cell>& cells, std::size_t first, std::size_t count,
                   std::vector<Fields>& table) {
  if (table.size() != count + 1) return;
  std::vector<Fields> kept{table.front()};
  for (const auto [cell] : cells) {
    if (cell >= first && cell < first + count) kept.push_back(std::move(table[cell - first + 1]));
  }
  table = std::move(kept);
}

int compare_with_stored(const Plan& plan, const RankContext& rank, Scorer& scorer, const Indices<Cell>& cells,
                        StoredRun stored, const CompareOptions& options) {
  CellLines fresh;
  MapRows map_rows(plan, scorer);
  for (const Index<Cell> index : cells) {
    if (const Cell& cell = plan.cells[index]; cell.grid) {
      fresh.maps.push_back(fields_of(map_rows.of(cell)));
    } else {
      fresh.sweep.push_back(sweep_row(plan, cell, scorer.score(cell)));
    }
  }
  keep_lines_of(cells, 0, plan.circuit_cells().size(), stored.lines.sweep);
  keep_lines_of(cells, plan.circuit_cells().size(), plan.map_cells().size(), stored.lines.maps);
  Json now = make_manifest(plan, rank);
  // The job that was run differs from the manifest's only in its paths, its pinned commits and its cache.
  for (const char* key : {"job", "first_threshold"}) now[key] = stored.manifest[key];
  for (const auto& [name, folder] : options.models)
    now["models"][name]["commit"] = stored.manifest["models"][name]["commit"];
  return print_differences(stored, now, fresh, options.tolerance);
}

// The program no longer has the algorithm that trained such a cell.
bool needs_first_fit(const Plan& plan, const Cell& cell) {
  return !cell.grid && !plan.corrections.contains(Correction::SoftFit) &&
         plan.entry_of(plan.series[cell.series]).method == Method::Fit;
}

void report_first_fit(std::size_t left_out, std::size_t others) {
  if (left_out == 0) return;
  const std::string why =
      std::format("{} cells are from an earlier release's `fit`, which this one cannot repeat", left_out);
  if (others == 0) throw InputError("no cell can be verified: " + why);
  print_some("not compared", {why});
}

// Whether the CPU recomputes a run of GPUs, because there is none here.
bool cpu_stands_in(const StoredRun& stored, const CompareOptions& options) {
  if (stored.manifest.value(Json::json_pointer("/hardware/device"), "") != "cuda" || !visible_gpus().empty())
    return false;
  if (options.tolerance > 0) return true;
  throw InputError(
      std::format("{} was computed on GPUs, and none can be used here; the CPU rounds differently, so it "
                  "verifies the folder only with a --tolerance",
                  options.folder.string()));
}

}  // namespace

int verify_command(const Group& group, const CompareOptions& options) {
  std::optional<StoredRun> stored;
  on_root(group, [&] { stored.emplace(options.folder); });
  const bool on_cpu = from_root(group, [&] { return cpu_stands_in(stored.value(), options); });
  const auto read = [&] {
    Job job = job_of_run(options.folder, options.models);
    job.cache.reset();
    if (on_cpu) job.device = DeviceKind::Cpu;
    return job;
  };
  const ScratchFolder scratch;  // one per rank; the whole results are in rank 0's
  PlacedPlan placed =
      prepare_on_device(group, options.folder / output::kManifest, read, {.out = scratch.path()});
  Plan& plan = placed.plan;
  // A folder is checked against what its own release defined.
  const std::size_t corrections =
      from_root(group, [&] { return corrections_in(stored.value().manifest).size(); });
  if (corrections != plan.corrections.size())
    together(group, [&] { plan = make_plan(plan.inputs, {}, first_corrections(corrections)); });
  const RankContext rank = set_up_rank(group, placed.device.cards);
  Indices<Cell> cells = sample_cells(plan, options.sample);
  const std::size_t left_out =
      std::erase_if(cells, [&](Index<Cell> cell) { return needs_first_fit(plan, plan.cells[cell]); });
  on_root(group, [&] { report_first_fit(left_out, cells.size()); });
  Sweep sweep(plan, rank, scratch.path(), InputFiles::Leave);
  if (!sweep.run(cells)) return kExitStopped;
  return from_root(group, [&] {
    Results results(plan, scratch.path());
    Scorer scorer(plan, results, sweep.failures());
    return compare_with_stored(plan, rank, scorer, cells, std::move(stored).value(), options);
  });
}

int compare_command(const CompareOptions& options) {
  StoredRun first(options.folder);
  const StoredRun second(options.other);
  first.faults.append_range(second.faults);
  return print_differences(first, second.manifest, second.lines, options.tolerance);
}

}  // namespace circuitsweep
