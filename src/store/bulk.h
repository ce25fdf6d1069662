#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

// Large arrays to and from a file, past the page cache where the file system allows it. Filling gigabytes of
// page cache costs a core more than the disk takes to do the writing, and pushes out the checkpoints.
namespace circuitsweep {

// Of an offset, for the page cache to be passed by; of memory, for no copy to be made.
inline constexpr std::size_t kBulkAlignment = 4096;

struct Extent {
  std::uint64_t offset = 0;  // in the file
  std::span<std::byte> memory;
};

// Both return a hash of the bytes, and throw std::system_error. The file must exist.
std::string write_bulk(const std::filesystem::path& path, std::span<const Extent> extents);
std::string read_bulk(const std::filesystem::path& path, std::span<const Extent> extents);

}  // namespace circuitsweep
