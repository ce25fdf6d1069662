#include "tables/outputs.h"

#include <algorithm>
#include <format>
#include <set>
#include <stdexcept>

#include "base/files.h"
#include "base/log.h"
#include "results/output_set.h"
#include "results/report_files.h"
#include "tables/arrays.h"
#include "tables/compare.h"
#include "tables/manifest.h"
#include "tables/tables.h"

namespace circuitsweep {
namespace {

namespace fs = std::filesystem;

std::set<Fields> cells_in(const fs::path& folder) {
  std::set<Fields> cells;
  read_table(
      folder / output::kSweep, [](const Fields& header, std::size_t) { check_sweep_header(header); },
      [&](const Fields& row) { cells.insert(leading_labels(row)); });
  return cells;
}

// The folder's manifest, or null if it has none that can be read.
Json manifest_or_null(const fs::path& out) {
  try {
    return read_manifest(out);
  } catch (const InputError&) {
    return {};
  }
}

// What would be lost if the set in `staged` replaced the one in `out`, or nothing.
std::string loss_by_replacing(const fs::path& out, const Json& manifest, const fs::path& staged) {
  if (swap_was_cut_short(out)) return "";  // That run kept what there was to keep.
  const OutputNames names = outputs_in(out);
  const auto has = [&](std::string_view name) { return fs::exists(out / name); };
  if (names.empty() && std::ranges::none_of(output::kFiles, has)) return "";
  if (manifest.is_null()) return "no manifest says what wrote them";
  if (!manifest.contains("outputs")) return "an earlier release wrote them";
  if (const OutputNames changed = changed_outputs(out, manifest, names); !changed.empty())
    return changed.front() + " was edited";
  for (const std::string_view report : output::kReports) {
    if (inspect_report(out / report) == ReportFile::Edited) return std::format("{} was edited", report);
  }
  if (!has(output::kSweep)) return "";
  const std::set<Fields> staying = cells_in(staged);
  const auto leaving =
      std::ranges::count_if(cells_in(out), [&](const Fields& cell) { return !staying.contains(cell); });
  return leaving == 0 ? "" : std::format("this job leaves out {} of their cells", leaving);
}

// Copies the set in `out` to earlier/N, with its reports, and returns that folder.
fs::path keep_outputs(const fs::path& out, const Json& manifest) {
  OutputNames names = outputs_in(out);
  for (const std::string_view report : output::kReports) {
    const ReportFile found = inspect_report(out / report);
    if (found == ReportFile::Intact || found == ReportFile::Edited) names.emplace_back(report);
  }
  if (manifest.is_null() || manifest["format"] != 1) {
    if (fs::exists(out / output::kManifest)) names.emplace_back(output::kManifest);
    return keep_files(out, names);
  }
  const StagingFolder copy(out);
  copy_outputs(out, copy.path(), names);
  write_manifest(without_private_details(manifest, out), copy.path());
  return keep_as_earlier(copy.path(), out);
}

void publish_outputs(Json manifest, const fs::path& staged, const fs::path& out) {
  if (const std::optional<Json> threshold = first_threshold_of(out)) manifest["first_threshold"] = *threshold;
  manifest["outputs"] = checksums_of(staged, outputs_in(staged));
  write_manifest(manifest, staged);
  check_no_links(out);
  const Json replaced = manifest_or_null(out);
  if (const std::string loss = loss_by_replacing(out, replaced, staged); !loss.empty())
    log_line(std::format("the outputs that were here are kept in {}, because {}",
                         keep_outputs(out, replaced).string(), loss));
  swap_outputs(staged, out);
}

// The folders in earlier/ that hold a whole run's cells, the latest first.
std::vector<fs::path> earlier_runs(const fs::path& out) {
  std::vector<fs::path> folders = earlier_folders(out);
  std::erase_if(folders, [](const fs::path& folder) {
    return manifest_or_null(folder).is_null() || !fs::exists(folder / output::kSweep);
  });
  return folders;
}

}  // namespace

std::optional<SweepTables> write_outputs(const Plan& plan, const RankContext& rank, const Sweep& sweep,
                                         const fs::path& out) {
  Results results(plan, out);
  Scorer scorer(plan, results, sweep.failures());
  const auto left =
      std::ranges::count_if(plan.cells, [&](const Cell& cell) { return !scorer.is_settled(cell); });
  if (left > 0) {
    if (sweep.progress().shard.count == 1)
      throw std::runtime_error("stored results were lost or damaged during the run; run the job again");
    log_line(
        std::format("this shard is finished; the last one writes the tables, and {} cells are left", left));
    return std::nullopt;
  }
  SweepTables tables = make_tables(plan, scorer);
  const StagingFolder staged(out);
  write_results_h5(plan, results, scorer, staged.path() / output::kArrays);
  if (const std::size_t left_out = write_circuits(plan, results, staged.path() / output::kCircuitsFolder);
      left_out > 0) {
    log_line(std::format("circuits/ is full at {}; `export` writes the other {}",
                         format_bytes(kCircuitFolderBytes), left_out));
  }
  for (const auto& [name, text] : tables.files) write_file(staged.path() / name, text);
  tables.files.clear();  // the report, which is written next, needs as much memory again
  Json manifest = make_manifest(plan, rank);
  manifest["job"] = with_portable_paths(manifest["job"], out, sweep.input_copies());
  publish_outputs(std::move(manifest), staged.path(), out);
  return tables;
}

std::vector<Fields> gather_cells(const fs::path& out) {
  std::vector<Fields> lines{column_names<SweepRow>()};
  const Fields columns = lines.front();
  std::set<Fields> known;
  std::vector<fs::path> folders{out};
  folders.append_range(earlier_runs(out));
  for (const fs::path& folder : folders) {
    const Json manifest = read_manifest(folder);
    const std::vector<Fields> table = read_sweep(folder);
    if (folder == out) {
      check_outputs(folder, manifest);
    } else if (!changed_outputs(folder, manifest, {std::string(output::kSweep)}).empty()) {
      log_line(std::format("{} was edited, and is left out", (folder / output::kSweep).string()));
      continue;
    }
    const std::vector<std::size_t> places = find_columns(output::kSweep, table.front(), columns);
    for (const Fields& row : std::span(table).subspan(1)) {
      if (!known.insert(leading_labels(row)).second) continue;
      Fields& line = lines.emplace_back();
      for (const std::size_t place : places) line.push_back(place < row.size() ? row[place] : "");
    }
  }
  return lines;
}

std::string earlier_cells_note(const fs::path& out) {
  const std::vector<fs::path> folders = earlier_runs(out);
  if (folders.empty() || !fs::exists(out / output::kSweep)) return "";
  try {
    std::set<Fields> cells = cells_in(out);
    const std::size_t shown = cells.size();
    for (const fs::path& folder : folders) {
      if (changed_outputs(folder, read_manifest(folder), {std::string(output::kSweep)}).empty())
        cells.merge(cells_in(folder));
    }
    if (cells.size() == shown) return "";
    return std::format("{} cells of earlier jobs are not in the tables, but in {}; `gather` prints all {}",
                       cells.size() - shown, (out / output::kEarlierFolder).string(), cells.size());
  } catch (const InputError& error) {
    return std::format("the cells of earlier jobs cannot be counted: {}", error.what());
  }
}

}  // namespace circuitsweep
