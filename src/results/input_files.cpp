#include "results/input_files.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <system_error>
#include <vector>

#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "results/folder.h"
#include "results/model_notes.h"
#include "results/output_set.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

// Calls visit(path) with the JSON value of each file of data, scores or a circuit that the job names.
void for_each_input_file(Json& job, const auto& visit) {
  for (const auto& [list, key] : {std::pair("datasets", "path"), std::pair("datasets", "discover_path"),
                                  std::pair("circuits", "scores"), std::pair("circuits", "file")}) {
    for (Json& entry : job.at(list)) {
      if (entry.contains(key)) visit(entry[key]);
    }
  }
}

// The file's name is kept, because its extension says how to read it.
fs::path copy_input(const fs::path& file, const fs::path& out) {
  const std::string hash = Hasher().add_file(file).hex();
  fs::path place = fs::path(output::kInputsFolder) / hash.substr(0, 16) / file.filename();
  const auto is_copied = [&] {
    return fs::exists(out / place) && Hasher().add_file(out / place).hex() == hash;
  };
  if (is_copied()) return place;
  const OutputsLock lock(out);  // Shards that start together would otherwise each write a copy.
  if (is_copied()) return place;
  if (fs::is_symlink(out / place))
    throw InputError(
        std::format("{} is a link, and would be replaced; move it away", (out / place).string()));
  if (fs::exists(out / place)) {
    log_line(std::format("{} is damaged or was edited; it is kept in {}, and copied again",
                         (out / place).string(), keep_files(out, {place}).string()));
  }
  fs::create_directories((out / place).parent_path());
  publish_file(out / place, [&](const fs::path& temporary) { fs::copy_file(file, temporary); });
  log_line(std::format(
      "copied {} into {}, for `verify`; if it is private, remove that before you share the results",
      file.filename().string(), (out / output::kInputsFolder).string()));
  return place;
}

// "./" and the part of `path` below the folder that it shares with `out`. Folders near the root tend to be
// named after users, so if the two share no deeper one, only the last part is given.
std::string portable_path(const fs::path& path, const fs::path& out) {
  constexpr std::ptrdiff_t kLeastShared = 3;  // as in /home/alice, counting the root
  const fs::path whole = path.lexically_normal();
  const auto own = std::ranges::mismatch(whole, fs::weakly_canonical(fs::absolute(out))).in1;
  if (own == whole.end() || std::distance(whole.begin(), own) < kLeastShared)
    return "./" + path.filename().string();
  return std::ranges::fold_left(own, whole.end(), fs::path("."), std::divides()).string();
}

// Where a relative path may start: in the output folder or one above it, or in the working directory.
std::vector<fs::path> starting_points(const fs::path& folder) {
  std::vector<fs::path> points{fs::canonical(folder)};
  while (points.back().has_relative_path()) points.push_back(points.back().parent_path());
  points.push_back(fs::current_path());
  return points;
}

// The first place that exists and holds `member`, if one is named. `written` itself comes first, then
// `noted`, and then `written` without more and more of its leading folders, which may have been renamed.
fs::path find_moved(const fs::path& written, const fs::path& folder, const fs::path& noted = {},
                    const fs::path& member = {}) {
  const auto is_there = [&](const fs::path& place) {
    std::error_code unreachable;
    return fs::exists(member.empty() ? place : place / member, unreachable);
  };
  const std::vector<fs::path> points = starting_points(folder);
  const fs::path whole = written.is_absolute() ? written : written.lexically_normal();
  for (auto first = whole.begin(); first != whole.end(); ++first) {
    const fs::path rest = std::ranges::fold_left(first, whole.end(), fs::path(), std::divides());
    for (const fs::path& point : points) {
      if (is_there(point / rest)) return point / rest;
    }
    if (!noted.empty() && is_there(noted)) return noted;
  }
  return {};
}

}  // namespace

InputCopies keep_inputs(const Inputs& inputs, const fs::path& out) {
  InputCopies copies;
  Json job = to_json(inputs.job);
  for_each_input_file(job, [&](const Json& path) {
    const std::string file = path;
    if (!copies.contains(file) && fs::is_regular_file(file)) copies[file] = copy_input(file, out);
  });
  for (const ModelFiles& model : inputs.models) {
    if (model.location.repository.empty()) note_model_folder(model.hash, model.location.folder);
  }
  return copies;
}

Json with_portable_paths(Json job, const fs::path& out, const InputCopies& copies) {
  const auto make_portable = [&](Json& path) {
    const std::string whole = path;
    if (whole.starts_with('/')) path = copies.contains(whole) ? copies.at(whole) : portable_path(whole, out);
  };
  for_each_input_file(job, make_portable);
  for (Json& model : job.at("models")) make_portable(model.at("path"));
  if (job.at("cache").is_object()) make_portable(job["cache"].at("path"));
  return job;
}

Json with_located_paths(const Json& manifest, const fs::path& folder, const ModelFolders& given) {
  for (const std::string& name : std::views::keys(given)) {
    if (!manifest.at("models").contains(name))
      throw InputError(std::format("--model: {} has no model named {}", folder.string(), quote(name)));
  }
  Json job = manifest.at("job");
  for_each_input_file(job, [&](Json& path) {
    const std::string written = path;
    const fs::path found = find_moved(written, folder);
    if (found.empty()) {
      throw InputError(
          std::format("{}: its job read {}, which is not here; put that file in the working directory",
                      folder.string(), quote(written)));
    }
    path = found.string();
  });
  for (Json& model : job.at("models")) {
    const auto named = given.find(model.at("name").get<std::string>());
    model["path"] =
        named == given.end() ? located_model(model, manifest, folder) : fs::absolute(named->second).string();
  }
  return job;
}

std::string located_model(const Json& entry, const Json& manifest, const fs::path& folder) {
  const std::string name = entry.at("name");
  const std::string written = entry.at("path");
  const Json& facts = manifest.at("models").at(name);
  if (!written.starts_with('/') && !written.starts_with("./"))
    return written.substr(0, written.find('@')) + '@' + facts.at("commit").get<std::string>();
  const fs::path found = find_moved(written, folder, noted_model_folder(facts.at("weights")), "config.json");
  if (!found.empty()) return found;
  throw InputError(
      std::format("{}: the model {} was in the folder {}, which is not here; put it in the working "
                  "directory, or give `verify` --model NAME=FOLDER",
                  folder.string(), quote(name), quote(written)));
}

}  // namespace circuitsweep
