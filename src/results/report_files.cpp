#include "results/report_files.h"

#include <format>
#include <spanstream>

#include "base/files.h"
#include "results/text_hash.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kMaxReportBytes = std::size_t{1} << 30;
constexpr std::size_t kTitleWithinBytes = 1000;

std::string seal_of(std::string_view report) {
  std::ispanstream text(report);
  return std::format("<!-- circuitsweep {} -->", hash_of_lines(text));
}

std::size_t second_line(std::string_view text) { return text.find('\n') + 1; }

}  // namespace

std::string sealed(std::string report) {
  report.insert(second_line(report), seal_of(report) + '\n');
  return report;
}

ReportFile inspect_report(const fs::path& path) {
  const fs::file_status status = fs::symlink_status(path);
  if (!fs::exists(status)) return ReportFile::Absent;
  if (!fs::is_regular_file(status) || fs::file_size(path) > kMaxReportBytes) return ReportFile::Foreign;
  const std::string text = read_file(path, kMaxReportBytes);
  if (!text.substr(0, kTitleWithinBytes).contains(kReportTitle)) return ReportFile::Foreign;
  const std::string_view from_seal = std::string_view(text).substr(second_line(text));
  const std::string_view seal = from_seal.substr(0, from_seal.find_first_of("\r\n"));
  std::string unsealed = text;
  unsealed.erase(second_line(text), second_line(from_seal));
  return seal == seal_of(unsealed) ? ReportFile::Intact : ReportFile::Edited;
}

}  // namespace circuitsweep
