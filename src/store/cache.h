#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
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
  bool complete = true;  // False if the file is still being written, or its writer was killed.
};

// Lists the cache's files, least recently used first. Files with other names are never listed or removed.
std::vector<CacheFile> list_cache(const std::filesystem::path& folder);
std::uint64_t total_bytes(const std::vector<CacheFile>& files);
std::string cached_model(const CacheFile& file);  // The model's name, or "?" if the file is unreadable.

// Removes abandoned temporaries, and the least recently used files beyond `limit` bytes. Returns the rest.
// Whole files whose keys are `spared` stay, even beyond the limit.
std::vector<CacheFile> prune_cache(const std::filesystem::path& folder, std::uint64_t limit,
                                   const std::set<std::string>& spared = {});

// Reference activations on disk, in one HDF5 file per block, which any number of processes may share. The
// cache only saves time, so its failures never end a run, and a file with a bad checksum counts as absent.
class ActivationCache {
 public:
  // The free room is divided among `writers` ranks, so that each rank seldom needs to list the folder.
  // No file of `job_keys` makes room for another. Jobs pass over their blocks in turn, so in a cache that is
  // smaller than the job each file would be gone by the time it was wanted.
  ActivationCache(std::filesystem::path folder, std::uint64_t limit, int writers,
                  std::set<std::string> job_keys = {});

  // `key` is 32 hexadecimal digits.
  std::filesystem::path path(const std::string& key) const;
  bool contains(const std::string& key) const;
  bool read(const std::string& key, const BlankActivations& blank) const;  // True if it filled `blank`.

  // Waits for the previous write to end, and then starts this write in the background.
  void write(const std::string& key, const std::string& model, HostActivations activations);
  void wait() { writer_.wait(); }

 private:
  bool reserve(std::uint64_t bytes);

  std::filesystem::path folder_;
  std::uint64_t limit_;
  std::uint64_t writers_;
  std::set<std::string> job_keys_;
  std::uint64_t room_ = 0;     // The bytes that this process may write before it lists the folder again.
  std::uint64_t to_skip_ = 0;  // The bytes that it turns away first, if it last found no room.
  Background writer_{0};
};

}  // namespace circuitsweep
