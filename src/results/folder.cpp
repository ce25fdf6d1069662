#include "results/folder.h"

#include <chrono>
#include <format>
#include <system_error>
#include <thread>
#include <vector>

#include "base/files.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "results/output_set.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

// The ranks of a run that was just killed take a moment to exit.
constexpr auto kLockPatience = std::chrono::seconds(3);
constexpr auto kLockPause = std::chrono::milliseconds(100);

// Whether publish_file made this name. A user's file that merely has the same extension must stay.
bool is_temporary(const fs::path& path) {
  constexpr std::size_t kRandomDigits = 16;
  const std::string digits = path.stem().extension();  // after a dot
  return path.extension() == kTemporarySuffix && !digits.empty() && is_hex(digits.substr(1), kRandomDigits);
}

LockPart part_of(Shard shard) { return shard.count > 1 ? LockPart(shard.index) : std::nullopt; }

// Makes the store's folders, and opens its lock file.
FileLock open_store(const fs::path& out, Shard shard) {
  const StorePaths paths(out);
  check_no_links(out);
  // A user's own folder may be called `store` too.
  const bool has_store = fs::exists(paths.lock) || fs::exists(paths.cells);
  for (const std::string_view name : output::kFiles) {
    if (fs::exists(out / name) && !has_store) {
      throw InputError(
          std::format("{} is not from a store in that folder, and would be overwritten; choose another --out",
                      (out / name).string()));
    }
  }
  if (!has_store && !fs::exists(paths.values) && fs::exists(paths.parts))
    throw InputError(std::format("{} is not from a run, and would be emptied; choose another --out",
                                 paths.parts.string()));
  for (const fs::path& folder : {paths.scores, paths.values, paths.parts, paths.progress}) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) throw std::system_error(error, "cannot make the output folder " + out.string());
  }
  return {paths.lock, part_of(shard)};
}

}  // namespace

void make_store(const fs::path& out) { open_store(out, {}); }

FolderLock::FolderLock(const fs::path& out, Shard shard) : lock_(open_store(out, shard)) {
  const auto deadline = std::chrono::steady_clock::now() + kLockPatience;
  while (!lock_.try_lock()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw InputError(std::format(
          "{}: another run is using this folder; wait for it, or choose another --out", out.string()));
    }
    std::this_thread::sleep_for(kLockPause);
  }
}

OutputsLock::OutputsLock(const fs::path& out) : lock_(StorePaths(out).outputs_lock, std::nullopt) {
  while (!lock_.try_lock()) std::this_thread::sleep_for(kLockPause);
}

bool folder_in_use(const fs::path& out, Shard shard) { return is_held(StorePaths(out).lock, part_of(shard)); }

void remove_leftovers(const fs::path& out) {
  const StorePaths paths(out);
  std::error_code ignored;
  std::vector<fs::path> folders{
      out,           out / output::kCircuitsFolder, paths.root, paths.scores, paths.values, paths.parts,
      paths.progress};
  for (const fs::path& folder : fs::directory_iterator(out / output::kInputsFolder, ignored))
    folders.push_back(folder);
  for (const fs::path& folder : folders) {
    for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
      if (folder == paths.parts || is_temporary(path)) fs::remove_all(path, ignored);
    }
  }
}

}  // namespace circuitsweep
