#include "tables/earlier.h"

#include <algorithm>
#include <format>
#include <set>

#include "base/log.h"
#include "results/output_set.h"
#include "results/report_files.h"
#include "tables/compare.h"
#include "tables/manifest.h"
#include "tables/rows.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

// The folder's manifest, or null if it has none that can be read.
Json manifest_or_null(const fs::path& out) {
  try {
    return read_manifest(out);
  } catch (const InputError&) {
    return {};
  }
}

// Says which cell a row of a table is about. A size that was searched under another threshold or criterion is
// another cell, although its labels are the same.
class CellNamer {
 public:
  CellNamer(const Fields& header, const Json& manifest)
      : size_place_(std::ranges::find(header, "size") - header.begin()) {
    Fields labels = column_names<CellLabels>();
    labels.append_range(column_names<MapLabels>());
    for (const std::string& label : labels) {
      if (const auto found = std::ranges::find(header, label); found != header.end())
        label_places_.push_back(found - header.begin());
    }
    for (const char* key : {"/job/threshold", "/job/criterion"})
      search_ += manifest.value(Json::json_pointer(key), Json()).dump();
  }

  Fields operator()(const Fields& row) const {
    Fields name;
    for (const std::size_t place : label_places_) name.push_back(row[place]);
    if (size_place_ < row.size() && row[size_place_] == "smallest") name.push_back(search_);
    return name;
  }

 private:
  std::size_t size_place_;
  std::vector<std::size_t> label_places_;
  std::string search_;
};

// The cells that one of the folder's tables has rows about.
std::set<Fields> cells_in(const fs::path& folder, std::string_view table) {
  std::set<Fields> cells;
  if (!fs::exists(folder / table)) return cells;
  const Json manifest = read_manifest(folder);
  std::optional<CellNamer> namer;
  read_table(
      folder / table, [&](const Fields& header, std::size_t) { namer.emplace(header, manifest); },
      [&](const Fields& row) { cells.insert(namer.value()(row)); });
  return cells;
}

// Why a run may be unable to write these outputs again. Empty if they are as the manifest's run wrote
// them.
std::string doubt_about(const fs::path& folder, const Json& manifest) {
  if (manifest.is_null()) return "no manifest says what wrote them";
  if (!manifest.contains("outputs") || corrections_in(manifest) != all_corrections())
    return "an earlier release wrote them";
  if (const OutputNames changed = changed_outputs(folder, manifest, outputs_in(folder)); !changed.empty())
    return changed.front() + " was edited";
  for (const std::string_view report : output::kReports) {
    if (inspect_report(folder / report) == ReportFile::Edited) return std::format("{} was edited", report);
  }
  return "";
}

// Which results `out` has and `staged` lacks, or nothing. The other tables follow from sweep.csv's cells.
std::string results_left_out(const fs::path& staged, const fs::path& out) {
  for (const std::string_view table :
       {output::kSweep, output::kBaselines, output::kMinimality, output::kMapTable}) {
    const std::set<Fields> staying = cells_in(staged, table);
    const auto leaving = std::ranges::count_if(cells_in(out, table),
                                               [&](const Fields& cell) { return !staying.contains(cell); });
    if (leaving == 0) continue;
    return table == output::kSweep ? std::format("this job leaves out {} of their cells", leaving)
                                   : std::format("this job leaves out rows of their {}", table);
  }
  return "";
}

// The folder in earlier/ that holds the whole of the manifest's set already, as it does when jobs take turns.
std::optional<fs::path> kept_already(const fs::path& out, const Json& manifest) {
  // results.h5 holds the time of writing, so equal results give it different checksums.
  const auto timeless = [](Json of_run) {
    if (of_run.contains("outputs")) of_run["outputs"].erase(std::string(output::kArrays));
    return of_run;
  };
  for (const fs::path& folder : earlier_folders(out)) {
    const Json kept = manifest_or_null(folder);
    if (timeless(kept) == timeless(manifest) && outputs_in(folder).size() == kept.at("outputs").size() &&
        doubt_about(folder, kept).empty())
      return folder;
  }
  return std::nullopt;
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

// The folders in earlier/ that hold a whole run's cells, the latest first.
std::vector<fs::path> earlier_runs(const fs::path& out) {
  std::vector<fs::path> folders = earlier_folders(out);
  std::erase_if(folders, [](const fs::path& folder) {
    return manifest_or_null(folder).is_null() || !fs::exists(folder / output::kSweep);
  });
  return folders;
}

bool was_edited(const fs::path& folder, std::string_view table) {
  return fs::exists(folder / table) &&
         !changed_outputs(folder, read_manifest(folder), {std::string(table)}).empty();
}

// Empty if earlier/ holds no cell that the folder's own table lacks.
std::string note_on_table(const fs::path& out, const std::vector<fs::path>& earlier, std::string_view table) {
  std::set<Fields> cells = cells_in(out, table);
  const std::size_t shown = cells.size();
  for (const fs::path& folder : earlier) {
    if (!was_edited(folder, table)) cells.merge(cells_in(folder, table));
  }
  if (cells.size() == shown) return "";
  const bool maps = table == output::kMapTable;
  return std::format("{} cells of earlier jobs{} are not in the tables, but in {}; `gather{}` prints all {}",
                     cells.size() - shown, maps ? "' maps" : "", (out / output::kEarlierFolder).string(),
                     maps ? " --maps" : "", cells.size());
}

}  // namespace

void keep_replaced_outputs(const fs::path& staged, const fs::path& out) {
  if (swap_was_cut_short(out)) return;  // That run kept what there was to keep.
  const auto has = [&](std::string_view name) { return fs::exists(out / name); };
  if (outputs_in(out).empty() && std::ranges::none_of(output::kFiles, has)) return;
  const Json manifest = manifest_or_null(out);
  std::string reason = doubt_about(out, manifest);
  std::optional<fs::path> place;
  if (reason.empty()) {
    reason = results_left_out(staged, out);
    if (reason.empty()) return;
    place = kept_already(out, manifest);
  }
  if (!place) place = keep_outputs(out, manifest);
  log_line(std::format("the outputs that were here are kept in {}, because {}", place->string(), reason));
}

std::vector<Fields> gather_cells(const fs::path& out, std::string_view file) {
  const bool maps = file == output::kMapTable;
  const Fields columns = maps ? column_names<MapRow>() : column_names<SweepRow>();
  std::vector<Fields> lines{columns};
  std::set<Fields> known;
  const auto add_cells = [&](const fs::path& folder) {
    const Json manifest = read_manifest(folder);
    const std::vector<Fields> table = maps ? read_maps(folder) : read_sweep(folder);
    check_outputs(folder, manifest, {std::string(file)});
    const std::vector<std::size_t> places = find_columns(file, table.front(), columns);
    const CellNamer name_of(table.front(), manifest);
    for (const Fields& row : std::span(table).subspan(1)) {
      if (!known.insert(name_of(row)).second) continue;
      Fields& line = lines.emplace_back();
      for (const std::size_t place : places) line.push_back(place < row.size() ? row[place] : "");
    }
  };
  add_cells(out);
  for (const fs::path& folder : earlier_runs(out)) {
    if (was_edited(folder, file)) {
      log_line(std::format("{} was edited, and is left out", (folder / file).string()));
    } else {
      add_cells(folder);
    }
  }
  return lines;
}

std::string earlier_cells_note(const fs::path& out) {
  const std::vector<fs::path> folders = earlier_runs(out);
  if (folders.empty() || !fs::exists(out / output::kSweep)) return "";
  try {
    Fields notes{note_on_table(out, folders, output::kSweep), note_on_table(out, folders, output::kMapTable)};
    std::erase(notes, "");
    return join(notes, ". ");
  } catch (const InputError& error) {
    return std::format("the cells of earlier jobs cannot be counted: {}", error.what());
  }
}

}  // namespace circuitsweep
