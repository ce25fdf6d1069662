#include "store/cache.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "store/bulk.h"
#include "store/hdf5.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kKeyDigits = 32;
constexpr std::size_t kFolderDigits = 2;  // A key's first digits name its subfolder, to keep folders small.
constexpr std::string_view kExtension = ".h5";
constexpr std::uint64_t kMetadataBytes = 1 << 16;  // The allowance for HDF5's metadata in a file.
constexpr auto kAbandonedAfter = std::chrono::hours(1);

// Lists a folder. Other processes add and remove files meanwhile, so an error only shortens the list.
std::vector<fs::path> children(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  return paths;
}

std::optional<CacheFile> as_cache_file(const fs::path& path) {
  const std::string name = path.filename();
  if (!is_hex(name.substr(0, kKeyDigits), kKeyDigits)) return std::nullopt;
  const std::string ending = name.substr(kKeyDigits);
  CacheFile file{.path = path, .complete = ending == kExtension};
  if (!file.complete && !(ending.starts_with(kExtension) && ending.ends_with(kTemporarySuffix)))
    return std::nullopt;
  std::error_code error;
  file.bytes = fs::file_size(path, error);
  if (!error) file.used = fs::last_write_time(path, error);
  return error ? std::nullopt : std::optional(file);
}

template <class Value>
std::vector<Extent> extents_in(const Hdf5File& file, const ActivationArrays<Value>& activations) {
  std::vector<Extent> extents;
  for (const auto& array : activations.arrays) {
    // An Extent serves both directions, and write_bulk only reads its memory.
    const std::span values(const_cast<float*>(array.values.data()), array.values.size());
    extents.push_back({.offset = file.offset(array.name), .memory = std::as_writable_bytes(values)});
  }
  return extents;
}

template <class Value>
std::string checksum(const std::string& key, const ActivationArrays<Value>& activations,
                     const std::string& values_hash) {
  Hasher hasher;
  hasher.add(key).add(kCacheFormat).add(values_hash);
  for (const auto& rows : activations.clean_rows) hasher.add(rows);
  for (const auto& rows : activations.corrupted_rows) hasher.add(rows);
  for (const auto& array : activations.arrays) hasher.add(array.name).add(array.shape);
  return hasher.hex();
}

void write_padded(Hdf5File& file, const std::string& name,
                  const std::vector<std::vector<std::int32_t>>& rows) {
  std::size_t width = 0;
  for (const auto& row : rows) width = std::max(width, row.size());
  std::vector<std::int32_t> table;
  for (const auto& row : rows) {
    table.append_range(row);
    table.insert(table.end(), width - row.size(), -1);
  }
  file.write<std::int32_t>(name, {rows.size(), width}, table);
}

void write_activations(const fs::path& path, const std::string& key, const std::string& model,
                       const HostActivations& activations) {
  Hdf5File file(path, Hdf5File::Mode::Create);
  file.set_attribute("format", std::to_string(kCacheFormat));
  file.set_attribute("model", model);
  write_padded(file, "clean_rows", activations.clean_rows);
  write_padded(file, "corrupted_rows", activations.corrupted_rows);
  for (const HostActivations::Array& array : activations.arrays) file.create<float>(array.name, array.shape);
  file.set_attribute("checksum", checksum(key, activations, write_bulk(path, extents_in(file, activations))));
  file.flush();
}

}  // namespace

std::vector<CacheFile> list_cache(const fs::path& folder) {
  std::vector<CacheFile> files;
  for (const fs::path& subfolder : children(folder)) {
    if (!is_hex(subfolder.filename().string(), kFolderDigits)) continue;
    for (const fs::path& path : children(subfolder)) {
      if (std::optional<CacheFile> file = as_cache_file(path)) files.push_back(std::move(*file));
    }
  }
  std::ranges::sort(files, {}, &CacheFile::used);
  return files;
}

std::uint64_t total_bytes(const std::vector<CacheFile>& files) {
  return std::ranges::fold_left(files | std::views::transform(&CacheFile::bytes), 0UL, std::plus());
}

std::string cached_model(const CacheFile& file) {
  try {
    return Hdf5File(file.path, Hdf5File::Mode::Read).attribute("model");
  } catch (const std::exception&) {
    return "?";
  }
}

std::vector<CacheFile> prune_cache(const fs::path& folder, std::uint64_t limit,
                                   const std::set<std::string>& spared) {
  std::vector<CacheFile> files = list_cache(folder);
  std::uint64_t bytes = total_bytes(files);
  const auto abandoned_before = fs::file_time_type::clock::now() - kAbandonedAfter;
  std::erase_if(files, [&](const CacheFile& file) {
    if (file.complete ? bytes <= limit || spared.contains(file.path.stem()) : file.used > abandoned_before)
      return false;
    std::error_code error;
    fs::remove(file.path, error);  // A process that has the file open can still read it.
    if (!error) bytes -= file.bytes;
    return !error;
  });
  return files;
}

ActivationCache::ActivationCache(fs::path folder, std::uint64_t limit, int writers,
                                 std::set<std::string> job_keys)
    : folder_(std::move(folder)), limit_(limit), writers_(writers), job_keys_(std::move(job_keys)) {}

fs::path ActivationCache::path(const std::string& key) const {
  return folder_ / key.substr(0, kFolderDigits) / (key + std::string(kExtension));
}

bool ActivationCache::contains(const std::string& key) const {
  std::error_code unreachable;
  return fs::exists(path(key), unreachable);
}

bool ActivationCache::read(const std::string& key, const BlankActivations& blank) const {
  try {
    const Hdf5File file(path(key), Hdf5File::Mode::Read);
    const std::string values_hash = read_bulk(path(key), extents_in(file, blank));
    if (file.attribute("checksum") != checksum(key, blank, values_hash))
      throw std::runtime_error("wrong checksum");
  } catch (const std::exception&) {
    if (contains(key)) log_line(std::format("{} is damaged, and is recomputed", path(key).string()));
    return false;
  }
  std::error_code read_only;
  fs::last_write_time(path(key), fs::file_time_type::clock::now(), read_only);
  return true;
}

void ActivationCache::write(const std::string& key, const std::string& model, HostActivations activations) {
  std::uint64_t bytes = kMetadataBytes;
  for (const HostActivations::Array& array : activations.arrays) bytes += array.values.size_bytes();
  writer_.post(bytes, [this, key, model, bytes, held = std::move(activations)] {
    const fs::path temporary = temporary_name(path(key));
    try {
      if (!reserve(bytes)) return;
      fs::create_directories(temporary.parent_path());
      write_activations(temporary, key, model, held);
      fs::rename(temporary, path(key));  // The checksum detects a crash's damage, so no fsync is needed.
    } catch (const std::exception& error) {
      log_line(std::format("the cache in {} cannot be written, so the run goes on without adding to it: {}",
                           folder_.string(), error.what()));
      std::error_code absent;
      fs::remove(temporary, absent);
      throw;
    }
  });
}

bool ActivationCache::reserve(std::uint64_t bytes) {
  if (bytes > limit_) return false;
  if (bytes > room_) {
    if (to_skip_ > 0) {
      to_skip_ -= std::min(to_skip_, bytes);
      return false;
    }
    // A full cache makes room for many files, so that each write does not list the folder.
    const std::uint64_t wanted = std::clamp(bytes * writers_, limit_ / 16, limit_);
    std::uint64_t used = total_bytes(prune_cache(folder_, limit_ - wanted, job_keys_));
    // Ranks that counted on the same room can overfill the cache with the job's own files.
    if (used > limit_) used = total_bytes(prune_cache(folder_, limit_));
    if (used + bytes > limit_) {
      to_skip_ = wanted - bytes;
      return false;
    }
    room_ = std::max(bytes, (limit_ - used) / writers_);
  }
  room_ -= bytes;
  return true;
}

}  // namespace circuitsweep
