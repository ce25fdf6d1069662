#include "results/output_set.h"

#include <algorithm>
#include <format>
#include <fstream>
#include <functional>
#include <ranges>
#include <system_error>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "results/folder.h"
#include "results/report_files.h"
#include "results/text_hash.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

bool is_present(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

// Whether the name ends as write_circuits ends its names, as in NAME_seed0_1a2b3c4d.json.
bool is_circuit_output(const fs::path& file) {
  const std::string stem = file.stem();
  return file.extension() == ".json" && stem.contains("_seed") && is_hex(stem.substr(stem.rfind('_') + 1), 8);
}

std::string checksum_of_file(const fs::path& path) {
  if (path.filename() == output::kArrays) return Hasher().add_file(path).hex();
  std::ifstream text(path, std::ios::binary);
  std::string checksum = hash_of_lines(text);
  if (!text.eof()) throw InputError(std::format("{}: cannot be read", path.string()));
  return checksum;
}

std::map<std::uint32_t, fs::path> earlier_by_number(const fs::path& out) {
  std::map<std::uint32_t, fs::path> folders;
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator(out / output::kEarlierFolder, absent)) {
    if (const auto number = parse_number<std::uint32_t>(path.filename().string())) folders[*number] = path;
  }
  return folders;
}

}  // namespace

StagingFolder::StagingFolder(const fs::path& parent) : path_(temporary_name(parent / "outputs")) {
  fs::create_directories(path_);
}

StagingFolder::~StagingFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

OutputNames outputs_in(const fs::path& folder) {
  OutputNames names;
  for (const std::string_view name : output::kFiles) {
    if (name != output::kManifest && !std::ranges::contains(output::kReports, name) &&
        is_present(folder / name))
      names.emplace_back(name);
  }
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator(folder / output::kCircuitsFolder, absent)) {
    if (is_circuit_output(path)) names.push_back(output::kCircuitsFolder / path.filename());
  }
  return names;
}

Checksums checksums_of(const fs::path& folder, const OutputNames& names) {
  Checksums checksums;
  for (const std::string& name : names) checksums[name] = checksum_of_file(folder / name);
  return checksums;
}

void check_no_links(const fs::path& out) {
  const auto check = [&](std::string_view name, fs::file_type wanted) {
    const fs::file_status status = fs::symlink_status(out / name);
    if (!fs::exists(status) || status.type() == wanted) return;
    throw InputError(std::format("{} is {}, and would be replaced; move it away, or choose another --out",
                                 (out / name).string(), fs::is_symlink(status) ? "a link" : "not an output"));
  };
  check(output::kCircuitsFolder, fs::file_type::directory);
  check(output::kManifest, fs::file_type::regular);
  for (const std::string& name : outputs_in(out)) check(name, fs::file_type::regular);
}

void swap_outputs(const fs::path& staged, const fs::path& out) {
  const fs::path pending = StorePaths(out).pending_manifest;
  publish_file(pending,
               [&](const fs::path& temporary) { fs::copy_file(staged / output::kManifest, temporary); });
  fs::create_directories(out / output::kCircuitsFolder);
  for (const std::string_view report : output::kReports) {
    if (inspect_report(out / report) != ReportFile::Foreign) fs::remove(out / report);
  }
  fs::remove(out / output::kManifest);
  // Every file goes before any comes, so that even a script that ignores the manifest never sees two runs.
  for (const std::string& name : outputs_in(out)) fs::remove(out / name);
  for (const std::string& name : outputs_in(staged)) fs::rename(staged / name, out / name);
  fs::rename(staged / output::kManifest, out / output::kManifest);
  fs::remove(pending);
}

bool swap_was_cut_short(const fs::path& out) {
  return !fs::exists(out / output::kManifest) && fs::exists(StorePaths(out).pending_manifest);
}

void copy_outputs(const fs::path& from, const fs::path& to, const OutputNames& names) {
  for (const std::string& name : names) {
    fs::create_directories((to / name).parent_path());
    publish_file(to / name, [&](const fs::path& temporary) { fs::copy_file(from / name, temporary); });
  }
}

fs::path keep_as_earlier(const fs::path& staged, const fs::path& out) {
  const auto folders = earlier_by_number(out);
  fs::path place =
      out / output::kEarlierFolder / std::to_string(folders.empty() ? 1 : folders.rbegin()->first + 1);
  fs::create_directories(place.parent_path());
  fs::rename(staged, place);
  return place;
}

fs::path keep_files(const fs::path& out, const OutputNames& names) {
  const StagingFolder copy(out);
  copy_outputs(out, copy.path(), names);
  return keep_as_earlier(copy.path(), out);
}

std::vector<fs::path> earlier_folders(const fs::path& out) {
  const auto folders = earlier_by_number(out);
  return {std::from_range, folders | std::views::values | std::views::reverse};
}

}  // namespace circuitsweep
