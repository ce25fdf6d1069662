#include <algorithm>
#include <array>
#include <cstdlib>
#include <format>
#include <map>
#include <print>
#include <sstream>
#include <string_view>
#include <utility>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/device.h"
#include "circuitsweep/error.h"
#include "cli/commands.h"
#include "cli/scratch.h"
#include "cluster/launch.h"
#include "job/setting.h"
#include "results/stages.h"
#include "run/prepare.h"
#include "run/sweep.h"

// What users type reaches sbatch and the batch script only as arguments, and never becomes part of a script.
namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr auto kLaunchScript = std::to_array<char>({
#embed "../../slurm/launch.sh"
});
constexpr auto kCpuScript = std::to_array<char>({
#embed "../../slurm/cpu.sbatch"
});
constexpr auto kGpuScript = std::to_array<char>({
#embed "../../slurm/gpu.sbatch"
});
constexpr auto kArrayScript = std::to_array<char>({
#embed "../../slurm/array.sbatch"
});

// These scripts also run from a checkout, so they have lines that `submit` replaces. The build checks them.
constexpr std::string_view kSourceLine = "source \"${CIRCUITSWEEP_ROOT:-.}/slurm/launch.sh\" || exit 2\n";
constexpr std::string_view kOneGpuLine = "#SBATCH --gpus-per-node=1 --ntasks-per-node=1\n";
static_assert(std::ranges::contains_subrange(kGpuScript, kOneGpuLine));
static_assert(std::ranges::contains_subrange(kGpuScript, kSourceLine));
static_assert(std::ranges::contains_subrange(kCpuScript, kSourceLine));
static_assert(std::ranges::contains_subrange(kArrayScript, kSourceLine));

using Words = std::vector<std::string>;

// The options for sbatch, by long name, with their values. A word that belongs to no option is refused,
// because sbatch would take it for the script.
class SbatchOptions {
 public:
  explicit SbatchOptions(const Words& words) {
    for (const auto& [variable, name] : kVariables) {
      if (const char* value = std::getenv(variable)) values_[name] = value;
    }
    std::string open;  // The option that the next word may be the value of.
    for (const std::string& word : words) {
      if (word.starts_with('-') && word != "-" && word != "--") {
        open = add(word);
      } else if (open.empty() || word.starts_with('-') || word == ":") {
        throw InputError(
            std::format("{} is no option's value; the form is `submit JOB [options]`", quote(word)));
      } else {
        values_[std::exchange(open, "")] = word;
      }
    }
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string value(const std::string& name) const { return has(name) ? values_.at(name) : ""; }

 private:
  static constexpr std::array<std::pair<const char*, const char*>, 5> kVariables{
      {{"SBATCH_ARRAY_INX", "array"},
       {"SBATCH_GPUS", "gpus"},
       {"SBATCH_GPUS_PER_NODE", "gpus-per-node"},
       {"SBATCH_GPUS_PER_TASK", "gpus-per-task"},
       {"SBATCH_GRES", "gres"}}};

  // Records an option. Returns its name if its value is yet to come, and otherwise an empty string.
  std::string add(const std::string& word) {
    const bool is_long = word.starts_with("--");
    const std::size_t end = is_long ? std::min(word.find('='), word.size()) : 2;
    std::string name = is_long ? word.substr(2, end - 2) : word.substr(1, 1);
    if (name == "a") name = "array";
    if (name == "n") name = "ntasks";
    if (name == "G") name = "gpus";
    values_[name] = word.substr(std::min(end + (is_long ? 1 : 0), word.size()));
    return end == word.size() ? name : "";
  }

  std::map<std::string, std::string> values_;
};

// Counts the GPUs in a list such as "a100:2,v100:1" or "gpu:a100:2,scratch:1". Given a `resource`, it counts
// only the entries whose first field is that resource.
int count_gpus(const std::string& list, std::string_view resource = "") {
  int gpus = 0;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    if (entry == "none" || (!resource.empty() && entry.substr(0, entry.find(':')) != resource)) continue;
    gpus += parse_number<std::uint16_t>(entry.substr(entry.rfind(':') + 1)).value_or(1);
  }
  return gpus;
}

int gpus_per_node(const SbatchOptions& sbatch) {
  return std::max(count_gpus(sbatch.value("gpus-per-node")), count_gpus(sbatch.value("gres"), "gpu"));
}

bool asks_for_gpus(const SbatchOptions& sbatch) {
  return gpus_per_node(sbatch) > 0 || count_gpus(sbatch.value("gpus")) > 0 || sbatch.has("gpus-per-task") ||
         sbatch.has("gpus-per-socket");
}

// The options that give each GPU a Slurm task, unless the user has chosen the tasks.
Words gpu_task_options(const SbatchOptions& sbatch, int ranks) {
  Words words;
  const bool by_default = !asks_for_gpus(sbatch);
  if (by_default) words.push_back(std::format("--gpus-per-node={}", std::max(ranks, 1)));
  for (const char* name : {"ntasks", "ntasks-per-node", "ntasks-per-gpu", "gpus-per-task"}) {
    if (ranks > 0 || sbatch.has(name)) return words;
  }
  const int per_node = by_default ? 1 : gpus_per_node(sbatch);
  words.push_back(per_node > 0 ? std::format("--ntasks-per-node={}", per_node) : "--ntasks-per-gpu=1");
  return words;
}

void check_sbatch_options(const SbatchOptions& sbatch, const RunOptions& run) {
  for (const char* name : {"wrap", "no-requeue"}) {
    if (sbatch.has(name)) throw InputError(std::format("--{} cannot be used with `submit`", name));
  }
  if (run.ranks > 0 && sbatch.has("ntasks")) throw InputError("give --ranks or --ntasks, not both");
  if (!sbatch.has("array")) return;
  if (run.shards > 1) throw InputError("give --array or --shard, not both: each array task is a shard");
  const std::string array = sbatch.value("array");
  if (array.find_first_of(",:") != std::string::npos) {
    throw InputError(std::format(
        "--array must be one range, such as 0-15, not {}; tasks that have finished before end at once",
        quote(array)));
  }
}

// Reads the job on a login node, where a variable that names a cache on the nodes' disks may not be set.
Job read_without_nodes(const JobOptions& options) {
  try {
    return read_job(options.file, options.overrides);
  } catch (const UnsetVariable& error) {
    Words overrides = options.overrides;
    overrides.emplace_back("cache=off");
    Job job = read_job(options.file, overrides);
    log_line(std::format("{} here; the compute nodes must set it", error.what()));
    return job;
  }
}

// The kind of device that the ranks will compute on.
DeviceKind device_of(const Job& job, const SbatchOptions& sbatch, bool dry_run) {
  if (job.device == DeviceKind::Cpu || (!job.device && !asks_for_gpus(sbatch))) return DeviceKind::Cpu;
  if (built_with_cuda()) return DeviceKind::Cuda;
  if (dry_run) {
    log_line(
        "this build has no CUDA support; a real submission needs the CUDA build, whose path replaces this "
        "one's");
    return DeviceKind::Cuda;
  }
  throw InputError(
      "GPUs are asked for, but this build has no CUDA support; use the CUDA build, or say `device: cpu`");
}

// Makes the checks of `run`, except those of the compute nodes' memory and GPUs, which a login node cannot
// make.
void check_job(const Group& group, Job job, const RunOptions& run, DeviceKind device,
               MissingWeights missing) {
  job.device = DeviceKind::Cpu;
  Plan plan = prepare(group, run.job.file, [&] { return job; }, missing);
  if (device != DeviceKind::Cpu) return;  // Results from a GPU have other keys than this plan's.
  settle(plan, run.folder());
  check_stored_cells(plan, Results(plan, run.folder()), run.folder());
}

void check_folder(const fs::path& out) {
  if (folder_in_use(out) == true) {
    log_line(std::format("a run is using {}; this job fails if it starts before that ends", out.string()));
  } else {
    const FolderLock writable(out, LockMode::Shared);
  }
}

// The script with the text of launch.sh included, and without its default of one GPU.
std::string standalone(std::string_view script) {
  return replace_all(replace_all(script, kOneGpuLine, ""), kSourceLine, std::string_view(kLaunchScript));
}

// The batch script's arguments. Paths are absolute, so that sbatch's --chdir does not affect them.
Words script_arguments(const RunOptions& run, const std::string& launcher) {
  Words words{"--program", fs::read_symlink("/proc/self/exe"), "--mpirun", mpirun_path()};
  if (!launcher.empty()) words.insert(words.end(), {"--launcher", launcher});
  words.insert(words.end(), {fs::absolute(run.job.file), "--out", fs::absolute(run.folder())});
  for (const std::string& setting : run.job.overrides) words.push_back("--set=" + setting);
  if (run.shards > 1) words.push_back(std::format("--shard={}/{}", run.shard, run.shards));
  return words;
}

}  // namespace

int submit_command(const Group& group, const RunOptions& run, const SubmitOptions& options) {
  if (group.size() > 1) throw GroupError("`submit` is for one process, not for mpirun or srun", true);
  const SbatchOptions sbatch(options.sbatch);
  check_sbatch_options(sbatch, run);
  const Job job = read_without_nodes(run.job);
  const DeviceKind device = device_of(job, sbatch, options.dry_run);
  check_job(group, job, run, device, options.dry_run ? MissingWeights::Leave : MissingWeights::Fetch);

  const bool gets_gpus = device == DeviceKind::Cuda || asks_for_gpus(sbatch);
  const auto cpu_script = sbatch.has("array") ? std::string_view(kArrayScript) : std::string_view(kCpuScript);
  const std::string script = standalone(gets_gpus ? std::string_view(kGpuScript) : cpu_script);
  const ScratchFolder scratch;  // sbatch keeps a copy of the script, so the file need not last.
  const fs::path file = scratch.path() / "circuitsweep.sbatch";
  Words command{"sbatch", "--job-name=" + run.job.file.stem().string()};
  if (gets_gpus) command.append_range(gpu_task_options(sbatch, run.ranks));
  if (run.ranks > 0) command.push_back(std::format("--ntasks={}", run.ranks));
  command.append_range(options.sbatch);
  command.push_back(file);
  command.append_range(script_arguments(run, options.launcher));
  if (options.dry_run) {
    std::print("{}# {}\n", script, command);  // Each word is quoted and escaped, so this is one comment line.
    return 0;
  }
  check_folder(run.folder());
  write_file(file, script);
  // Compute nodes may have no network, and a restart must not find a later commit of a model.
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  return run_program(std::move(command)) ? 0 : kExitFailure;
}

}  // namespace circuitsweep
