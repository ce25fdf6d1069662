#include <chrono>
#include <format>
#include <print>

#include "base/log.h"
#include "circuitsweep/error.h"
#include "cli/commands.h"
#include "job/job.h"
#include "results/progress.h"
#include "store/cache.h"
#include "tables/display.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

CacheSettings cache_at(const fs::path& where) {
  if (fs::is_directory(where)) return {.path = where};
  if (!fs::exists(where))
    throw InputError(std::format("{}: no such cache folder or job file", where.string()));
  const Job job = read_job(where);
  if (!job.cache) throw InputError(std::format("{}: the job's cache is off", where.string()));
  return *job.cache;
}

std::string cache_size(const std::vector<CacheFile>& files) {
  return std::format("{} files, {}", files.size(), format_bytes(total_bytes(files)));
}

}  // namespace

int cache_list_command(const fs::path& where) {
  const std::vector<CacheFile> files = list_cache(cache_at(where).path);
  std::vector<Fields> lines{{"file", "size", "last used", "model"}};
  for (const CacheFile& file : files) {
    const std::chrono::duration<double> age = fs::file_time_type::clock::now() - file.used;
    lines.push_back({file.path.string(), format_bytes(file.bytes), format_duration(age.count()) + " ago",
                     file.complete ? cached_model(file) : "(unfinished)"});
  }
  std::println("{}{}", files.empty() ? "" : aligned(lines), cache_size(files));
  return 0;
}

int cache_prune_command(const fs::path& where, std::optional<std::uint64_t> limit) {
  const CacheSettings cache = cache_at(where);
  const std::string before = cache_size(list_cache(cache.path));
  std::println("was {}; now {}", before, cache_size(prune_cache(cache.path, limit.value_or(cache.limit))));
  return 0;
}

}  // namespace circuitsweep
