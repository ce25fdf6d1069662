#include "page/report.h"

#include <format>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "page/sections.h"
#include "page/words.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace page {
namespace {

Document opening(const Runs& runs) {
  Fields names;
  for (const Run& run : runs) names.push_back(run.name);
  const Rows rows = all_rows(runs, &Run::summary);
  const auto distinct = [&](const char* column) { return counted(group_by(rows, {column}).size(), column); };
  return {
      Heading{1, std::format("Circuit report: {}", join(names, ", "))},
      Paragraph{std::format("{}, {} and {}, in {}.", distinct("model"), distinct("dataset"),
                            distinct("intervention"), counted(all_rows(runs, &Run::sweep).size(), "cell"))}};
}

Document provenance(const Runs& runs) {
  Document document{Heading{2, "Provenance"}};
  for (const Run& run : runs) {
    if (runs.size() > 1) document.emplace_back(Heading{3, run.name});
    Notes notes;
    for (const Fields& fact : run.provenance) notes.items.push_back(fact.front() + ": " + fact.back());
    document.emplace_back(std::move(notes));
  }
  return document;
}

Document operator+(Document first, const Document& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace
}  // namespace page

void write_report(std::span<const fs::path> folders, const fs::path& out) {
  using page::operator+;
  const page::Runs runs = page::read_runs(folders);
  const std::vector<page::Task> tasks = page::judge_tasks(runs);
  page::Document findings = page::opening(runs);
  add_verdicts(findings, runs, tasks);
  add_ranking(findings, runs);
  page::Document plots;
  add_curves(plots, tasks);
  add_overlap(plots, runs, tasks);
  add_transfer(plots, runs, tasks);
  add_portraits(plots, tasks);
  fs::create_directories(out);
  write_file(out / "report.html", to_html(findings + plots + page::provenance(runs)));
  write_file(out / "report.md", to_markdown(findings + page::provenance(runs)));
}

void write_run_report(const fs::path& folder) {
  try {
    write_report(std::span(&folder, 1), folder);
  } catch (const InputError& error) {
    for (const char* stale : {"report.html", "report.md"}) fs::remove(folder / stale);
    log_line(std::format("no report was written: {}", error.what()));
  }
}

}  // namespace circuitsweep
