#include "store/bulk.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <future>
#include <memory>
#include <system_error>
#include <vector>

#include "base/hash.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kTileBytes = std::size_t{4} << 20;
constexpr int kReaders = 4;  // the computation waits for a read, so several are kept in flight

// Direct transfers need aligned memory, which the caller's may not be.
struct alignas(kBulkAlignment) Buffer {
  std::array<std::byte, kTileBytes> bytes;
};

class BulkFile {
 public:
  BulkFile(const fs::path& path, int mode)
      : plain_(::open(path.c_str(), mode | O_CLOEXEC)),
        direct_(::open(path.c_str(), mode | O_CLOEXEC | O_DIRECT)) {}
  BulkFile(const BulkFile&) = delete;
  BulkFile& operator=(const BulkFile&) = delete;
  ~BulkFile() {
    ::close(plain_);
    ::close(direct_);
  }

  // `call` is pread or pwrite. What the file system refuses to move directly, such as an unaligned tail, goes
  // through the page cache.
  template <class Call>
  void transfer(Call call, Buffer& buffer, const Extent& tile) const {
    const std::size_t size = tile.memory.size();
    const ssize_t direct = call(direct_, buffer.bytes.data(), size - size % kBulkAlignment, tile.offset);
    for (std::size_t done = std::max<ssize_t>(direct, 0); done < size;) {
      const ssize_t count = call(plain_, buffer.bytes.data() + done, size - done, tile.offset + done);
      if (count <= 0) throw std::system_error(count == 0 ? ENODATA : errno, std::generic_category());
      done += count;
    }
  }

 private:
  int plain_;
  int direct_;
};

// Calls move(buffer, tile) for every tile of the extents, and hashes each while it is still in the
// processor's cache.
template <class Move>
std::string move_tiles(std::span<const Extent> extents, int threads, Move move) {
  std::vector<Extent> tiles;
  for (const auto& [offset, memory] : extents) {
    for (std::size_t start = 0; start < memory.size(); start += kTileBytes) {
      tiles.push_back({offset + start, memory.subspan(start, std::min(kTileBytes, memory.size() - start))});
    }
  }
  std::vector<std::uint64_t> hashes(tiles.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    const auto buffer = std::make_unique_for_overwrite<Buffer>();
    for (std::size_t i = next++; i < tiles.size(); i = next++) {
      move(*buffer, tiles[i]);
      hashes[i] = Hasher().add_bytes(std::span(buffer->bytes).first(tiles[i].memory.size())).seed();
    }
  };
  std::vector<std::future<void>> helpers(threads - 1);
  for (std::future<void>& helper : helpers) helper = std::async(std::launch::async, work);
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return Hasher().add(hashes).hex();
}

}  // namespace

std::string write_bulk(const fs::path& path, std::span<const Extent> extents) {
  const BulkFile file(path, O_WRONLY);
  return move_tiles(extents, 1, [&](Buffer& buffer, const Extent& tile) {
    std::ranges::copy(tile.memory, buffer.bytes.begin());
    file.transfer(::pwrite, buffer, tile);
  });
}

std::string read_bulk(const fs::path& path, std::span<const Extent> extents) {
  const BulkFile file(path, O_RDONLY);
  return move_tiles(extents, kReaders, [&](Buffer& buffer, const Extent& tile) {
    file.transfer(::pread, buffer, tile);
    std::copy_n(buffer.bytes.begin(), tile.memory.size(), tile.memory.begin());
  });
}

}  // namespace circuitsweep
