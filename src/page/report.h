#pragma once

#include <filesystem>
#include <span>

namespace circuitsweep {

// Writes report.html and report.md into `out`, from the files of these output folders alone. A report that
// was edited is first moved to earlier/N. Throws InputError, also if another file has a report's name.
void write_report(std::span<const std::filesystem::path> folders, const std::filesystem::path& out);

// Writes the report of a run that has just written its tables. If it cannot, it logs the reason.
void write_run_report(const std::filesystem::path& folder);

}  // namespace circuitsweep
