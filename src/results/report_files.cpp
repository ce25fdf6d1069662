#include "results/report_files.h"

#include <format>

#include "base/files.h"
#include "base/hash.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kMaxReportBytes = std::size_t{1} << 30;
constexpr std::size_t kTitleWithinBytes = 1000;

std::string seal_of(std::string_view report) {
  return std::format("<!-- circuitsweep {} -->\n", Hasher().add(report).hex());
}

std::size_t second_line(std::string_view text) { return text.find('\n') + 1; }

}  // namespace

std::string sealed(std::string report) {
  report.insert(second_line(report), seal_of(report));
  return report;
}

ReportFile inspect_report(const fs::path& path) {
  const fs::file_status status = fs::symlink_status(path);
  if (!fs::exists(status)) return ReportFile::Absent;
  if (!fs::is_regular_file(status) || fs::file_size(path) > kMaxReportBytes) return ReportFile::Foreign;
  const std::string text = read_file(path, kMaxReportBytes);
  if (!text.substr(0, kTitleWithinBytes).contains(kReportTitle)) return ReportFile::Foreign;
  std::string unsealed = text;
  unsealed.erase(second_line(text), seal_of("").size());
  return sealed(std::move(unsealed)) == text ? ReportFile::Intact : ReportFile::Edited;
}

}  // namespace circuitsweep
