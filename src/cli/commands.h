#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

// One function a command (docs/commands.md). Each returns the exit code, or throws.
namespace circuitsweep {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadInput = 2;

struct JobOptions {
  std::filesystem::path file;
  std::vector<std::string> overrides;
};

struct RunOptions {
  JobOptions job;
  std::filesystem::path out;  // empty: out/ and the job's name
  int ranks = 0;              // 0: however many there are
  int shard = 0;
  int shards = 1;

  std::filesystem::path folder() const { return out.empty() ? "out" / job.file.stem() : out; }
};

struct CompareOptions {
  std::filesystem::path folder;
  std::filesystem::path other;  // compare
  double tolerance = 0;
  double sample = 1;  // verify
  int ranks = 0;      // verify
};

class Group;
struct Job;

int run_command(const Group& group, const RunOptions& options);
int run_job(const Group& group, const RunOptions& options, const std::function<Job()>& read);
int verify_command(const Group& group, const CompareOptions& options);
int plan_command(const Group& group, const RunOptions& options);

int fetch_command(const JobOptions& options);
int tokens_command(const JobOptions& options, std::size_t rows);

int status_command(const std::filesystem::path& folder);
// Into the folder itself, or for several into out/report, where `out` is empty.
int report_command(const std::vector<std::filesystem::path>& folders, std::filesystem::path out);
int compare_command(const CompareOptions& options);
// To stdout where `file` is empty.
int export_command(const std::filesystem::path& folder, const std::vector<std::string>& filters,
                   const std::filesystem::path& file);

// `where` is a cache's folder, or a job that names one.
int cache_list_command(const std::filesystem::path& where);
int cache_prune_command(const std::filesystem::path& where, std::optional<std::uint64_t> limit);

}  // namespace circuitsweep
