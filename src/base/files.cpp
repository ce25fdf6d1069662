#include "base/files.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <format>
#include <memory>
#include <random>
#include <system_error>

#include "base/descriptor.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

struct Close {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, Close>;

[[noreturn]] void fail_to_write(const fs::path& path, int code) {
  throw std::system_error(code, std::generic_category(), std::format("cannot write {}", path.string()));
}

void sync(const fs::path& path) {
  const Descriptor file(path, O_RDONLY);
  // EINVAL: this file system cannot sync.
  if (file.get() < 0 || (::fsync(file.get()) != 0 && errno != EINVAL)) fail_to_write(path, errno);
}

// HDF5's messages name neither the file nor the cause.
void write_naming_full_disks(const fs::path& path, const std::function<void()>& write) {
  errno = 0;
  try {
    write();
  } catch (const std::exception&) {
    const int code = errno;
    if (code == ENOSPC || code == EDQUOT || code == EROFS || code == EFBIG) fail_to_write(path, code);
    throw;
  }
}

}  // namespace

std::string read_file(const fs::path& path, std::size_t limit) {
  const auto unreadable = [&] {
    return InputError(std::format("{}: {}", path.string(), std::generic_category().message(errno)));
  };
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) throw unreadable();
  std::error_code unsized;  // a pipe, say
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
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    check(bytes.size() + count);
    bytes.append(chunk.data(), count);
  }
  if (std::ferror(file.get()) != 0) throw unreadable();
  return bytes;
}

void publish_file(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  // Process ids and Slurm job ids repeat across hosts and restarts.
  std::random_device entropy;
  const fs::path temporary =
      std::format("{}.{:08x}{:08x}{}", path.string(), entropy(), entropy(), kTemporarySuffix);
  try {
    write_naming_full_disks(path, [&] { write(temporary); });
    sync(temporary);
    fs::rename(temporary, path);
  } catch (...) {
    std::error_code ignored;
    fs::remove(temporary, ignored);
    throw;
  }
}

void write_file(const fs::path& path, std::string_view bytes) {
  publish_file(path, [&](const fs::path& temporary) {
    const File file(std::fopen(temporary.c_str(), "wbxe"));
    if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
        std::fflush(file.get()) != 0) {
      fail_to_write(path, errno);
    }
  });
}

}  // namespace circuitsweep
