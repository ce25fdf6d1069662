#pragma once

#include <filesystem>
#include <span>

namespace circuitsweep {

// Writes report.html and report.md into `out`, from the files of these output folders alone. Throws
// InputError.
void write_report(std::span<const std::filesystem::path> folders, const std::filesystem::path& out);

// Writes the report of a run that has just written its tables. If they are too large, it logs that and
// removes any earlier report.
void write_run_report(const std::filesystem::path& folder);

}  // namespace circuitsweep
