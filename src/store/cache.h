#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "circuitsweep/engine.h"
#include "store/background.h"

namespace circuitsweep {

inline constexpr int kCacheFormat = 1;

struct CacheFile {
  std::filesystem::path path;
  std::uint64_t bytes = 0;
  std::filesystem::file_time_type used;
  bool complete = true;  // false while it is being written, or where its writer was killed
};

// Least recently used first. Files that the cache did not name are neither listed nor ever removed.
std::vector<CacheFile> list_cache(const std::filesystem::path& folder);
std::uint64_t total_bytes(const std::vector<CacheFile>& files);
std::string cached_model(const CacheFile& file);  // its name, or "?" where the file cannot be read

// Removes abandoned temporary files, and the least recently used files until at most `limit` bytes are left.
// Returns what is left.
std::vector<CacheFile> prune_cache(const std::filesystem::path& folder, std::uint64_t limit);

// Reference activations on disk, one HDF5 file a block, which any number of processes may share. It is only
// an optimisation: no failure of it ends a run, and a file that fails its checksum counts as absent.
class ActivationCache {
 public:
  // `writers` ranks share the room that is left, so that they seldom need to list the folder.
  ActivationCache(std::filesystem::path folder, std::uint64_t limit, int writers);

  // `key` is 32 hexadecimal digits.
  std::filesystem::path path(const std::string& key) const;
  bool contains(const std::string& key) const;
  bool read(const std::string& key, const HostActivations& blank) const;  // whether it filled the arrays

  // Returns once the last write is over; this one goes on behind the computation.
  void write(const std::string& key, const std::string& model, HostActivations activations);
  void wait() { writer_.wait(); }

 private:
  bool reserve(std::uint64_t bytes);

  std::filesystem::path folder_;
  std::uint64_t limit_;
  std::uint64_t writers_;
  std::uint64_t room_ = 0;  // what this process may write before it looks again
  Background writer_{0};
};

}  // namespace circuitsweep
