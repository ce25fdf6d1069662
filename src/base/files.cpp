#include "base/files.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <format>
#include <fstream>
#include <random>
#include <system_error>

#include "base/descriptor.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

[[noreturn]] void fail_to_write(const fs::path& path, int code) {
  throw std::system_error(code, std::generic_category(), std::format("cannot write {}", path.string()));
}

void sync_file(const fs::path& path) {
  const Descriptor file(path, O_RDONLY);
  // EINVAL means that this file system cannot sync.
  if (file.get() < 0 || (::fsync(file.get()) != 0 && errno != EINVAL)) fail_to_write(path, errno);
}

}  // namespace

std::string read_file(const fs::path& path, std::size_t limit) {
  const auto unreadable = [&] {
    return InputError(std::format("{}: {}", path.string(), std::generic_category().message(errno)));
  };
  const Descriptor file(path, O_RDONLY);
  if (file.get() < 0) throw unreadable();
  std::error_code unsized;  // A pipe, for example, has no size.
  const std::uintmax_t size = fs::file_size(path, unsized);
  const auto check = [&](std::uintmax_t bytes) {
    if (bytes > limit)
      throw InputError(std::format("{}: longer than the limit of {} bytes", path.string(), limit));
  };
  std::string bytes;
  if (!unsized) {
    check(size);
    bytes.reserve(size);
  }
  std::array<char, 1 << 16> chunk{};
  while (const ssize_t count = ::read(file.get(), chunk.data(), chunk.size())) {
    if (count < 0) throw unreadable();
    check(bytes.size() + count);
    bytes.append(chunk.data(), count);
  }
  if (bytes.starts_with("version https://git-lfs.github.com/spec/")) {
    throw InputError(
        std::format("{}: a Git LFS pointer, not the file itself; run `git lfs pull`", path.string()));
  }
  return bytes;
}

fs::path temporary_name(const fs::path& path) {
  std::random_device entropy;  // Process ids and Slurm job ids would repeat across hosts and restarts.
  return std::format("{}.{:08x}{:08x}{}", path.string(), entropy(), entropy(), kTemporarySuffix);
}

void publish_file(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  const fs::path temporary = temporary_name(path);
  try {
    errno = 0;
    write(temporary);
    sync_file(temporary);
    fs::rename(temporary, path);
  } catch (...) {
    const int code = errno;
    std::error_code ignored;
    fs::remove(temporary, ignored);
    // HDF5's message for a full disk would name neither the file nor the cause.
    if (code == ENOSPC || code == EDQUOT || code == EROFS || code == EFBIG) fail_to_write(path, code);
    throw;
  }
}

void publish_stream(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  publish_file(path, [&](const fs::path& temporary) {
    std::ofstream file(temporary, std::ios::binary | std::ios::noreplace);
    if (file) write(file);
    file.close();
    if (!file) fail_to_write(path, errno);
  });
}

void write_file(const fs::path& path, std::string_view bytes) {
  publish_stream(path, [&](std::ostream& file) { file << bytes; });
}

}  // namespace circuitsweep
