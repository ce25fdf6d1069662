#pragma once

#include <filesystem>
#include <span>

namespace circuitsweep {

// Writes report.html and report.md into `out`, from the files of these output folders alone. Throws
// InputError.
void write_report(std::span<const std::filesystem::path> folders, const std::filesystem::path& out);

// The same for a run that has just written its tables. Where they are too large, it says so and writes none.
void write_run_report(const std::filesystem::path& folder);

}  // namespace circuitsweep
