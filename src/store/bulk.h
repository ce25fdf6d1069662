#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

// Moves large arrays to and from a file, bypassing the page cache if the file system allows it. Filling
// gigabytes of page cache takes longer than the disk takes to write them, and evicts the checkpoints.
namespace circuitsweep {

// A file offset needs this alignment to bypass the page cache, and memory needs it to avoid a copy.
inline constexpr std::size_t kBulkAlignment = 4096;

struct Extent {
  std::uint64_t offset = 0;  // in the file
  std::span<std::byte> memory;
};

// Both return a hash of the bytes, and throw std::system_error. The file must exist.
std::string write_bulk(const std::filesystem::path& path, std::span<const Extent> extents);
std::string read_bulk(const std::filesystem::path& path, std::span<const Extent> extents);

}  // namespace circuitsweep
