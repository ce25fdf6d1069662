#include "store/bulk.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <future>
#include <memory>
#include <ranges>
#include <system_error>
#include <vector>

#include "base/descriptor.h"
#include "base/hash.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kTileBytes = std::size_t{4} << 20;
constexpr int kReaders = 4;  // The computation waits for reads, so several run at once.

// Direct transfers need aligned memory, so an unaligned tile is copied through this buffer.
struct alignas(kBulkAlignment) Buffer {
  std::array<std::byte, kTileBytes> bytes;
};

class BulkFile {
 public:
  BulkFile(const fs::path& path, int mode) : plain_(path, mode), direct_(path, mode | O_DIRECT) {}

  // `call` is pread or pwrite. Bytes that cannot move directly, such as an odd tail, use the page cache.
  template <class Call>
  void transfer(Call call, std::span<std::byte> bytes, std::uint64_t offset) const {
    const std::size_t size = bytes.size();
    const ssize_t direct = call(direct_.get(), bytes.data(), size - size % kBulkAlignment, offset);
    for (std::size_t done = std::max<ssize_t>(direct, 0); done < size;) {
      const ssize_t count = call(plain_.get(), bytes.data() + done, size - done, offset + done);
      if (count <= 0) throw std::system_error(count == 0 ? ENODATA : errno, std::generic_category());
      done += count;
    }
  }

 private:
  Descriptor plain_;
  Descriptor direct_;
};

// Calls move(tile, aligned) for every tile, where `aligned` is the tile's memory if that is aligned, and
// otherwise a buffer of the same size. Returns a hash of the bytes that `aligned` then holds.
template <class Move>
std::string move_tiles(std::span<const Extent> extents, int threads, Move move) {
  std::vector<Extent> tiles;
  for (const auto& [offset, memory] : extents) {
    for (const std::span<std::byte> tile : memory | std::views::chunk(kTileBytes))
      tiles.push_back({.offset = offset + (tile.data() - memory.data()), .memory = tile});
  }
  std::vector<std::uint64_t> hashes(tiles.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    const auto buffer = std::make_unique_for_overwrite<Buffer>();
    for (std::size_t i = next++; i < tiles.size(); i = next++) {
      std::span<std::byte> aligned = tiles[i].memory;
      if (reinterpret_cast<std::uintptr_t>(aligned.data()) % kBulkAlignment != 0)
        aligned = std::span(buffer->bytes).first(aligned.size());
      move(tiles[i], aligned);
      hashes[i] = Hasher().add_bytes(aligned).seed();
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
  return move_tiles(extents, 1, [&](const Extent& tile, std::span<std::byte> aligned) {
    if (aligned.data() != tile.memory.data()) std::ranges::copy(tile.memory, aligned.begin());
    file.transfer(::pwrite, aligned, tile.offset);
  });
}

std::string read_bulk(const fs::path& path, std::span<const Extent> extents) {
  const BulkFile file(path, O_RDONLY);
  return move_tiles(extents, kReaders, [&](const Extent& tile, std::span<std::byte> aligned) {
    file.transfer(::pread, aligned, tile.offset);
    if (aligned.data() != tile.memory.data()) std::ranges::copy(aligned, tile.memory.begin());
  });
}

}  // namespace circuitsweep
