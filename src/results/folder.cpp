#include "results/folder.h"

#include <sys/file.h>

#include <cerrno>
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
constexpr int kLockAttempts = 30;
constexpr auto kLockPause = std::chrono::milliseconds(100);

// Whether publish_file made this name. A user's file that merely has the same extension must stay.
bool is_temporary(const fs::path& path) {
  constexpr std::size_t kRandomDigits = 16;
  const std::string digits = path.stem().extension();  // after a dot
  return path.extension() == kTemporarySuffix && !digits.empty() && is_hex(digits.substr(1), kRandomDigits);
}

// Makes the store's folders, and opens its lock file.
Descriptor open_store(const fs::path& out) {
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
  return {paths.lock, O_RDWR | O_CREAT};
}

}  // namespace

FolderLock::FolderLock(const fs::path& out, LockMode mode) : file_(open_store(out)) {
  if (file_.get() < 0)
    throw std::system_error(errno, std::generic_category(), "cannot write to " + out.string());
  const int operation = (mode == LockMode::Shared ? LOCK_SH : LOCK_EX) | LOCK_NB;
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    if (::flock(file_.get(), operation) == 0 || errno != EWOULDBLOCK) return;
    std::this_thread::sleep_for(kLockPause);
  }
  throw InputError(std::format("{}: another run is using this folder; wait for it, or choose another --out",
                               out.string()));
}

OutputsLock::OutputsLock(const fs::path& out) : file_(StorePaths(out).outputs_lock, O_RDWR | O_CREAT) {
  while (::flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

std::optional<bool> folder_in_use(const fs::path& out) {
  const Descriptor file(StorePaths(out).lock, O_RDONLY);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return false;
  return errno == EWOULDBLOCK ? std::optional(true) : std::nullopt;
}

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
