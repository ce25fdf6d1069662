#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <format>
#include <print>
#include <ranges>
#include <string_view>
#include <utility>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/device.h"
#include "circuitsweep/error.h"
#include "cli/commands.h"
#include "cli/scratch.h"
#include "cluster/gpu_request.h"
#include "cluster/launch.h"
#include "cluster/sbatch_options.h"
#include "gpu/runtime.h"
#include "job/setting.h"
#include "results/stages.h"
#include "run/prepare.h"
#include "run/sweep.h"
#include "schedule/estimate.h"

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
constexpr auto kArrayScript = std::to_array<char>({
#embed "../../slurm/array.sbatch"
});

// These scripts also run from a checkout, so they have a line that `submit` replaces. The build checks it.
constexpr std::string_view kSourceLine = "source \"${CIRCUITSWEEP_ROOT:-.}/slurm/launch.sh\" || exit 2\n";
static_assert(std::ranges::contains_subrange(kCpuScript, kSourceLine));
static_assert(std::ranges::contains_subrange(kArrayScript, kSourceLine));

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
DeviceKind device_of(const Job& job, const GpuRequest& request, bool dry_run) {
  if (job.device == DeviceKind::Cpu || (!job.device && !request.has_gpus())) return DeviceKind::Cpu;
  if (built_with_cuda()) return DeviceKind::Cuda;
  const std::vector<std::string>& problems = gpu::survey().problems;
  const std::string problem =
      problems.empty()
          ? "circuitsweep's CUDA library is not installed; run ./circuitsweep with CIRCUITSWEEP_CUDA=1"
          : problems.front();
  if (!dry_run) throw InputError(std::format("GPUs are asked for, but {}, or say `device: cpu`", problem));
  log_line(problem);
  return DeviceKind::Cuda;
}

// Makes the checks of `run`, except those of the compute nodes' memory and GPUs, which a login node cannot
// make. Returns the job's plan for a CPU.
Plan check_job(const Group& group, Job job, const RunOptions& run, DeviceKind device,
               MissingWeights missing) {
  job.device = DeviceKind::Cpu;
  Plan plan = prepare(group, run.job.file, [&] { return job; }, missing);
  if (device != DeviceKind::Cpu) return plan;  // Results from a GPU have other keys than this plan's.
  settle(plan, run.folder());
  check_stored_cells(plan, Results(plan, run.folder()), run.folder());
  return plan;
}

// The memory that a rank with a GPU needs on its node. What a rank on a CPU needs covers the weights while
// they load, the sums and the outputs.
std::uint64_t host_memory(const Plan& plan, int ranks) {
  constexpr std::uint64_t kCudaBytes = std::uint64_t{4} << 30;  // for the libraries of CUDA and NCCL
  // A larger GPU gets larger rounds, so this assumes a large one.
  const RoundLimits limits{.ranks = ranks, .node_memory = 80'000'000'000};
  const ScratchFolder empty;
  const Backlog all = find_backlog(plan, Results(plan, empty.path()), cells_of(plan, {}), Stages::All);
  const CostEstimate cost = estimate_cost(plan, Work(plan, all, limits), limits);
  return kCudaBytes + cost.node_memory(1);
}

void check_folder(const fs::path& out) {
  make_store(out);
  if (folder_in_use(out))
    log_line(std::format("a run is using {}; this job fails if it starts before that ends", out.string()));
}

// The batch script's arguments. Paths are absolute, so that sbatch's --chdir does not affect them.
Words script_arguments(const RunOptions& run, const std::string& launcher, const Inputs& inputs) {
  Words words{"--program", fs::read_symlink("/proc/self/exe"), "--mpirun", mpirun_path()};
  if (!launcher.empty()) words.insert(words.end(), {"--launcher", launcher});
  words.insert(words.end(), {fs::absolute(run.job.file), "--out", fs::absolute(run.folder())});
  for (const std::string& setting : run.job.overrides) words.push_back("--set=" + setting);
  if (run.shards > 1) words.push_back(std::format("--shard={}/{}", run.shard, run.shards));
  // While the job waits, another program may move a cached branch to a commit that has no weights here.
  for (const auto& [entry, files] : std::views::zip(inputs.job.models, inputs.models)) {
    if (!files.location.commit.empty())
      words.push_back(std::format("--pin={}={}", entry.source, files.location.commit));
  }
  return words;
}

// A job inherits this environment. If `submit` runs within another job, that job's requests are in it, and
// srun would take them for the new job's, or refuse the two together.
void set_job_environment() {
  constexpr auto kRequests =
      std::to_array<std::string_view>({"SLURM_CPU", "SLURM_GPU", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS",
                                       "SLURM_MEM_", "SLURM_NPROCS", "SLURM_NTASKS", "SLURM_TRES_"});
  Words names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (std::ranges::any_of(kRequests, [&](std::string_view start) { return text.starts_with(start); }))
      names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) ::unsetenv(name.c_str());
  ::setenv("HF_HUB_OFFLINE", "1", 1);  // Compute nodes may have no network.
}

// A call of sbatch, without the options for a rank's CPUs and memory.
struct Submission {
  Words options;
  Words script;  // its path, and its arguments

  Words command(const Words& more_options) const {
    Words words{"sbatch"};
    for (const Words* part : {&more_options, &options, &script}) words.append_range(*part);
    return words;
  }
};

// The first of the choices with which the cluster would take the job. Some clusters refuse every request for
// memory, and some nodes have few CPUs. If it takes none, the cause lies elsewhere, and sbatch will name it.
Words accepted_resources(const Submission& submission, const std::vector<Words>& choices) {
  if (choices.size() == 1) return choices.front();
  for (const Words& choice : choices) {
    Words trial{"--test-only"};
    trial.append_range(choice);
    if (!output_of(submission.command(trial)).succeeded) continue;
    if (choice != choices.front()) {
      log_line(std::format("this cluster refuses `{}`, so the job asks for {}", join(choices.front(), " "),
                           choice.empty() ? "its defaults" : std::format("`{}`", join(choice, " "))));
    }
    return choice;
  }
  return choices.front();
}

}  // namespace

int submit_command(const Group& group, const RunOptions& run, const SubmitOptions& options) {
  if (group.size() > 1) throw GroupError("`submit` is for one process, not for mpirun or srun", true);
  const SbatchOptions sbatch(options.sbatch);
  check_sbatch_options(sbatch, run);
  const GpuRequest request(sbatch, run.ranks);
  const Job job = read_without_nodes(run.job);
  const DeviceKind device = device_of(job, request, options.dry_run);
  if (device == DeviceKind::Cuda) check_gpu_for_each_rank(request);
  const Plan plan =
      check_job(group, job, run, device, options.dry_run ? MissingWeights::Leave : MissingWeights::Fetch);

  const ScratchFolder scratch;  // sbatch keeps a copy of the script, so the file need not last.
  const fs::path file = scratch.path() / "circuitsweep.sbatch";
  Submission submission{.options = {"--job-name=" + run.job.file.stem().string()}, .script = {file}};
  // gpu.sbatch would add only a default request for GPUs, which sbatch refuses beside some other requests.
  const auto script = sbatch.has("array") ? std::string_view(kArrayScript) : std::string_view(kCpuScript);
  std::vector<Words> resources{Words{}};
  if (device == DeviceKind::Cuda || request.has_gpus()) {
    submission.options.append_range(placement_options(sbatch, request));
    resources = resource_choices(sbatch, host_memory(plan, request.likely_ranks()));
  }
  if (run.ranks > 0) submission.options.push_back(std::format("--ntasks={}", run.ranks));
  submission.options.append_range(options.sbatch);
  submission.script.append_range(script_arguments(run, options.launcher, *plan.inputs));
  const std::string text = replace_all(script, kSourceLine, std::string_view(kLaunchScript));
  if (options.dry_run) {
    // Each word is quoted and escaped, so the command is one comment line.
    std::print("{}# {}\n", text, submission.command(resources.front()));
    return 0;
  }
  check_folder(run.folder());
  write_file(file, text);
  set_job_environment();
  return run_program(submission.command(accepted_resources(submission, resources))) ? 0 : kExitFailure;
}

}  // namespace circuitsweep
