#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

// One function per command (docs/commands.md), each in the file of that name, but `verify` is in compare.cpp,
// and `init`, `eval` and `map` are in start.cpp. Each returns the exit code, or throws. Every rank calls the
// functions that take a Group.
namespace circuitsweep {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadInput = 2;

inline constexpr const char* kCacheUnusedOnGpu =
    "not used, because a GPU recomputes faster than a disk reads; `cache.on_gpu: true` insists on it";

struct JobOptions {
  std::filesystem::path file;
  std::vector<std::string> overrides;
};

struct RunOptions {
  JobOptions job;
  std::filesystem::path out;  // if empty, the job's name under out/
  int ranks = 0;              // if 0, as many as the launcher started
  int shard = 0;
  int shards = 1;
  std::map<std::string, std::string> pins;  // as for `prepare`

  std::filesystem::path folder() const { return out.empty() ? "out" / job.file.stem() : out; }
};

struct EvalOptions {
  std::map<std::string, std::vector<std::string>> axes;  // by the job's key
  std::vector<std::string> scores;
  std::vector<std::string> files;
  std::string examples;  // `all`, or how many to evaluate on
};

struct SubmitOptions {
  std::string launcher;  // srun or mpirun. If empty, the batch script chooses.
  bool dry_run = false;
  std::vector<std::string> sbatch;  // The arguments that are not this program's options, for sbatch.
};

struct CompareOptions {
  std::filesystem::path folder;
  std::filesystem::path other;  // for `compare`
  double tolerance = 0;
  double sample = 1;  // for `verify`: the fraction of the cells to recompute
  int ranks = 0;      // for `verify`
  std::map<std::string, std::filesystem::path> models;  // for `verify`: where these models are now, by name
};

struct ExportOptions {
  std::vector<std::string> filters;  // each is KEY=VALUE
  std::filesystem::path file;        // if empty, stdout
  bool force = false;                // whether the file may be overwritten
};

struct DoctorOptions {
  JobOptions job;  // if it names a file, the self-check takes the shapes of that job's models
  std::filesystem::path folder = ".";  // where file locks are tried
};

class Group;
struct Job;

int run_command(const Group& group, const RunOptions& options);
int run_job(const Group& group, const RunOptions& options,
            const std::function<Job()>& read);  // for `eval` and `map` too
int eval_command(const Group& group, const EvalOptions& options, RunOptions run);
int map_command(const Group& group, const EvalOptions& options, RunOptions run);
// Checks the job, fetches its models, and queues it with one of the scripts in slurm/ (docs/slurm.md).
int submit_command(const Group& group, const RunOptions& run, const SubmitOptions& options);
int verify_command(const Group& group, const CompareOptions& options);
int plan_command(const Group& group, const RunOptions& options);
int doctor_command(const Group& group, const DoctorOptions& options);

int init_command(const std::filesystem::path& file);
int fetch_command(const JobOptions& options);
int tokens_command(const JobOptions& options, std::size_t rows);

int status_command(const std::filesystem::path& folder);
// If `out` is empty, the report of one folder goes into that folder, and that of several into out/report.
int report_command(const std::vector<std::filesystem::path>& folders, std::filesystem::path out);
int compare_command(const CompareOptions& options);
int export_command(const std::filesystem::path& folder, const ExportOptions& options);
int gather_command(const std::filesystem::path& folder, bool maps);

// `where` is a cache's folder, or a job that names one.
int cache_list_command(const std::filesystem::path& where);
int cache_prune_command(const std::filesystem::path& where, std::optional<std::uint64_t> limit);

}  // namespace circuitsweep
