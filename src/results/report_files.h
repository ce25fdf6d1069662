#pragma once

#include <filesystem>
#include <string>

// Tells a report that this program wrote from a user's file of the same name. The second line of a report is
// its seal: a comment, in both HTML and Markdown, that holds a hash of the other lines.
namespace circuitsweep {

enum class ReportFile {
  Absent,
  Intact,   // It is as it was written, so replacing it loses nothing.
  Edited,   // It has a report's title, but no seal that fits. Release 0.1.0 wrote no seals.
  Foreign,  // It is a link, or no report.
};

inline constexpr std::string_view kReportTitle = "Circuit report: ";

std::string sealed(std::string report);
ReportFile inspect_report(const std::filesystem::path& path);

}  // namespace circuitsweep
