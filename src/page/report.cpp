#include "page/report.h"

#include <format>
#include <ranges>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "page/numbers.h"
#include "page/sections.h"
#include "results/folder.h"
#include "results/report_files.h"
#include "tables/manifest.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace page {
namespace {

// `kind` is the label that says what a cell measures.
template <class T>
void add_counts(Document& document, const Runs& runs, std::string_view cell, auto kind,
                std::string_view kind_name) {
  const std::vector<const T*> rows = all_rows<T>(runs);
  if (rows.empty()) return;
  append(document,
         Paragraph{std::format("{}, {} and {}, in {}.", counted(group_by(rows, &T::model).size(), "model"),
                               counted(group_by(rows, &T::dataset).size(), "dataset"),
                               counted(group_by(rows, kind).size(), kind_name), counted(rows.size(), cell))});
}

void add_opening(Document& document, const Runs& runs) {
  append(document,
         Heading{1, std::string(kReportTitle) + join(runs | std::views::transform(&Run::name), ", ")});
  add_counts<SweepRow>(document, runs, "cell", &SweepRow::intervention, "intervention");
  add_counts<MapRow>(document, runs, "map cell", &MapRow::map, "patching map");
}

void add_provenance(Document& document, const Runs& runs) {
  append(document, Heading{2, "Provenance"});
  for (const Run& run : runs) {
    if (runs.size() > 1) append(document, Heading{3, run.name});
    append(document, Notes{run.provenance});
  }
}

// Leaves in `out` no file whose replacement by a report would lose anything.
void make_room_for_reports(const fs::path& out) {
  OutputNames edited;
  for (const std::string_view name : output::kReports) {
    const ReportFile found = inspect_report(out / name);
    if (found == ReportFile::Edited) edited.emplace_back(name);
    if (found != ReportFile::Foreign) continue;
    throw InputError(std::format(
        "{} is {}, and would be overwritten; move it away, or give `report` another --out",
        (out / name).string(), fs::is_symlink(out / name) ? "a link" : "not a report of this program"));
  }
  if (edited.empty()) return;
  log_line(std::format("the report that was here is kept in {}, because it may have been edited",
                       keep_files(out, edited).string()));
}

}  // namespace
}  // namespace page

void write_report(std::span<const fs::path> folders, const fs::path& out) {
  const std::vector<Json> manifests(std::from_range, folders | std::views::transform(&read_manifest));
  const page::Runs runs = page::read_runs(folders);
  const std::vector<page::Experiment> experiments = page::judge_experiments(runs);
  page::Document html;
  page::add_opening(html, runs);
  add_verdicts(html, runs, experiments);
  add_ranking(html, runs);
  add_maps(html, runs);
  page::Document markdown = html;  // it leaves out the sections that consist of figures
  add_curves(html, experiments);
  add_overlap(html, runs, experiments);
  add_transfer(html, runs, experiments);
  add_circuits(html, experiments);
  page::add_provenance(html, runs);
  page::add_provenance(markdown, runs);
  for (const auto& [folder, manifest] : std::views::zip(folders, manifests)) check_outputs(folder, manifest);
  page::make_room_for_reports(out);
  fs::create_directories(out);
  write_file(out / output::kHtmlReport, sealed(to_html(html)));
  write_file(out / output::kMarkdownReport, sealed(to_markdown(markdown)));
}

void write_run_report(const fs::path& folder) {
  try {
    write_report(std::span(&folder, 1), folder);
  } catch (const InputError& error) {
    log_line(std::format("no report was written: {}", error.what()));
  }
}

}  // namespace circuitsweep
