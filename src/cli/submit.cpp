#include "cli/submit.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <format>
#include <map>
#include <print>
#include <sstream>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/device.h"
#include "circuitsweep/error.h"
#include "cli/scratch.h"
#include "cluster/launch.h"
#include "results/stages.h"
#include "run/prepare.h"
#include "run/sweep.h"

// What users type reaches sbatch and the batch script as arguments, and is never part of a script's text.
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

using Words = std::vector<std::string>;

// sbatch's options by long name, with their values. It would take a word that follows none for the script.
class Request {
 public:
  explicit Request(const Words& words) {
    for (const auto& [variable, name] : kVariables) {
      if (const char* value = std::getenv(variable)) values_[name] = value;
    }
    std::string open;  // an option that the next word may belong to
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

  // Returns the option's name where its value is yet to come.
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

// The GPUs in a list such as "a100:2,v100:1" or "gpu:a100:2,scratch:1", of the entries with this first field.
int count_gpus(const std::string& list, std::string_view resource = "") {
  int gpus = 0;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    if (entry == "none" || (!resource.empty() && entry.substr(0, entry.find(':')) != resource)) continue;
    gpus += parse_number<std::uint16_t>(entry.substr(entry.rfind(':') + 1)).value_or(1);
  }
  return gpus;
}

int gpus_a_node(const Request& request) {
  return std::max(count_gpus(request.value("gpus-per-node")), count_gpus(request.value("gres"), "gpu"));
}

bool asks_for_gpus(const Request& request) {
  return gpus_a_node(request) > 0 || count_gpus(request.value("gpus")) > 0 || request.has("gpus-per-task") ||
         request.has("gpus-per-socket");
}

// The options that give each GPU a task, unless the tasks are given.
Words task_options(const Request& request, int ranks, bool on_gpus) {
  Words words;
  const bool by_default = on_gpus && !asks_for_gpus(request);
  if (by_default) words.push_back(std::format("--gpus-per-node={}", std::max(ranks, 1)));
  if (ranks > 0) {
    words.push_back(std::format("--ntasks={}", ranks));
    return words;
  }
  for (const char* name : {"ntasks", "ntasks-per-node", "ntasks-per-gpu", "gpus-per-task"}) {
    if (!on_gpus || request.has(name)) return words;
  }
  const int a_node = by_default ? 1 : gpus_a_node(request);
  words.push_back(a_node > 0 ? std::format("--ntasks-per-node={}", a_node) : "--ntasks-per-gpu=1");
  return words;
}

void check_request(const Request& request, const RunOptions& run) {
  for (const char* name : {"wrap", "no-requeue"}) {
    if (request.has(name)) throw InputError(std::format("--{} cannot be used with `submit`", name));
  }
  if (run.ranks > 0 && request.has("ntasks")) throw InputError("give --ranks or --ntasks, not both");
  if (!request.has("array")) return;
  if (run.shards > 1) throw InputError("give --array or --shard, not both: each array task is a shard");
  const std::string array = request.value("array");
  if (array.find_first_of(",:") != std::string::npos) {
    throw InputError(std::format(
        "--array must be one range, such as 0-15, not {}; tasks that have finished before end at once",
        quote(array)));
  }
}

// A cache on the nodes' own disks is often named by a variable that is set only there.
Job read_without_nodes(const JobOptions& options) {
  try {
    return read_job(options.file, options.overrides);
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find("the environment variable") == std::string_view::npos) throw;
    Words overrides = options.overrides;
    overrides.emplace_back("cache=off");
    Job job = read_job(options.file, overrides);
    log_line(std::format("{} here; the compute nodes must set it", error.what()));
    return job;
  }
}

// Whether the ranks will compute on GPUs.
bool uses_gpus(const Job& job, const Request& request) {
  if (job.device == DeviceKind::Cpu || (!job.device && !asks_for_gpus(request))) return false;
  if (built_with_cuda()) return true;
  throw InputError(
      "GPUs are asked for, but this build has no CUDA support; use the CUDA build, or say `device: cpu`");
}

// `run`'s checks, but for those of the compute nodes' memory and GPUs, which a login node cannot make.
void check_job(const Group& group, Job job, const RunOptions& run, bool on_gpus) {
  job.device = DeviceKind::Cpu;
  Plan plan = prepare(group, run.job.file, [&] { return job; }, MissingWeights::Fetch);
  if (on_gpus) return;  // results from a GPU have other keys
  settle(plan, run.folder());
  check_stored_cells(plan, Results(plan, run.folder()), run.folder());
}

void check_folder(const fs::path& out) {
  if (folder_in_use(out) == true) {
    log_line(std::format("a run is using {}; this job fails if it starts before that ends", out.string()));
  } else {
    const FolderLock writable(out, true);
  }
}

// With launch.sh in place of the line that reads it, and without the default of one GPU.
std::string whole_script(std::string_view script) {
  std::string text;
  std::istringstream lines{std::string(script)};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("#SBATCH --gpus")) continue;
    text += line.starts_with("source ") ? std::string(std::from_range, kLaunchScript) : line + '\n';
  }
  return text;
}

// Paths are absolute, so that --chdir does not move them.
Words script_arguments(const RunOptions& run, const std::string& launcher) {
  Words words{"--program", fs::read_symlink("/proc/self/exe"), "--mpirun", mpirun_path()};
  if (!launcher.empty()) words.insert(words.end(), {"--launcher", launcher});
  words.insert(words.end(), {fs::absolute(run.job.file), "--out", fs::absolute(run.folder())});
  for (const std::string& setting : run.job.overrides) words.push_back("--set=" + setting);
  if (run.shards > 1) words.push_back(std::format("--shard={}/{}", run.shard, run.shards));
  return words;
}

int call(Words command) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  if (const int error = ::posix_spawnp(&child, words.front(), nullptr, nullptr, words.data(), environ);
      error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot start " + command.front());
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0 ? 0 : kExitFailure;
}

}  // namespace

int submit_command(const Group& group, const RunOptions& run, const SubmitOptions& options) {
  if (group.size() > 1) throw GroupError("`submit` is for one process, not for mpirun or srun", true);
  const Request request(options.sbatch);
  check_request(request, run);
  const Job job = read_without_nodes(run.job);
  const bool on_gpus = uses_gpus(job, request);
  check_job(group, job, run, on_gpus);

  const bool gets_gpus = on_gpus || asks_for_gpus(request);
  const std::string script = whole_script(
      gets_gpus ? std::string_view(kGpuScript)
                : (request.has("array") ? std::string_view(kArrayScript) : std::string_view(kCpuScript)));
  const ScratchFolder scratch;  // sbatch keeps a copy of the script
  const fs::path file = scratch.path() / "circuitsweep.sbatch";
  Words command{"sbatch", "--job-name=" + run.job.file.stem().string()};
  for (const Words& words : {task_options(request, run.ranks, gets_gpus), options.sbatch, Words{file},
                             script_arguments(run, options.launcher)}) {
    command.insert(command.end(), words.begin(), words.end());
  }
  if (options.dry_run) {
    std::print("{}# {}\n", script, command);  // quoted, with line breaks escaped
    return 0;
  }
  check_folder(run.folder());
  write_file(file, script);
  // Compute nodes may have no network, and a restart must not find a later commit of a model.
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  return call(std::move(command));
}

}  // namespace circuitsweep
