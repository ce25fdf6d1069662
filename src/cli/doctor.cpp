#include <algorithm>
#include <format>
#include <print>
#include <ranges>

#include "base/log.h"
#include "base/text.h"
#include "cli/checkup.h"
#include "cli/commands.h"
#include "cli/doctor_gpus.h"
#include "cli/scratch.h"
#include "cluster/launch.h"
#include "cluster/machine.h"
#include "results/lock.h"
#include "run/messages.h"
#include "run/prepare.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

std::vector<CheckModel> check_models_of(const Group& group, const JobOptions& job) {
  if (job.file.empty()) return usual_check_models();
  const Plan plan =
      prepare(group, job.file, [&] { return read_job(job.file, job.overrides); }, MissingWeights::Leave);
  std::vector<CheckModel> models;
  for (int index = 0; index < std::ssize(plan.job().models); ++index) {
    CheckModel model = CheckModel::like(plan.architecture(index), plan.job().models[index].dtype);
    if (!std::ranges::contains(models, model)) models.push_back(std::move(model));
  }
  return models;
}

std::vector<Remark> mpi_remarks(const Group& group) {
  const Cores cores = rank_cores(group);
  const std::string pmix = pmix_version();
  std::vector<Remark> found{{"CPU", std::format("{}; threads a rank: {}", processor_name(), cores.threads)},
                            {"MPI", std::format("{}; ranks: {}", mpi_version(), group.size())},
                            {"PMIx", pmix.empty() ? "this MPI does not use it" : pmix}};
  // One core is enough for a rank that drives a GPU.
  if (!cores.warning.empty() && visible_gpus().empty()) found.push_back(problem("CPU", cores.warning));
  if (!fs::exists(mpirun_path())) {
    found.push_back(problem(
        "MPI",
        std::format("{} is missing, and `--ranks` needs it; install circuitsweep again", mpirun_path())));
  }
  return found;
}

// The lines of srun's answer as one line, without the prefix that some versions give each of them.
std::string srun_answer(const std::string& text) {
  std::vector<std::string> lines;
  for (const auto line : std::views::split(replace_all(text, "srun: ", ""), '\n')) {
    const std::string_view words = trim(std::string_view(line));
    if (!words.empty() && !words.ends_with("...")) lines.emplace_back(words);
  }
  return join(lines, ", ");
}

std::vector<Remark> slurm_remarks() {
  ProgramResult version;
  try {
    version = output_of({"srun", "--version"});
  } catch (const std::system_error&) {
    return {{"Slurm", "not installed"}};
  }
  const ProgramResult plugins = version.succeeded ? output_of({"srun", "--mpi=list"}) : version;
  const std::string answer = srun_answer(plugins.text);
  if (answer.contains("Could not establish a configuration source"))
    return {{"Slurm", "installed, but set up for no cluster"}};
  if (!plugins.succeeded)
    return {problem("Slurm", std::format("srun fails ({}); load the site's Slurm module", answer))};
  std::vector<Remark> found{{"Slurm", std::format("{}; `srun --mpi=list`: {}", trim(version.text), answer)}};
  if (!answer.contains("pmix")) {
    found.push_back({"Slurm",
                     "srun has no PMIx, so it cannot start ranks; `submit` then uses mpirun, and your own "
                     "scripts must too"});
  }
  return found;
}

// What this rank makes of a lock that rank 0 holds.
Remark lock_remark(const fs::path& folder, const fs::path& lock) {
  const std::string place = fs::absolute(folder).lexically_normal();
  if (const Descriptor file(lock, O_RDONLY); file.get() < 0) {
    return problem("locks", std::format("{} is not the folder that rank 0 sees; keep jobs and their output "
                                        "folders on a file system that all nodes share",
                                        place));
  }
  if (test_kernel_lock(lock, std::nullopt) == KernelLock::Held) return {"locks", "they hold in " + place};
  if (is_held(lock, std::nullopt)) {
    return {"locks",
            std::format("the file system's do not hold in {}, so heartbeats stand in for them, and a "
                        "killed run blocks its folder for half a minute; on Lustre, the mount option "
                        "`flock` avoids that",
                        place)};
  }
  return problem("locks", std::format("neither locks nor heartbeats show in {}, so two runs could use one "
                                      "folder; synchronise the nodes' clocks, or use another file system",
                                      place));
}

void examine_locks(const Group& group, const fs::path& folder, Checkup& checkup) {
  std::optional<ScratchFolder> scratch;
  std::optional<FileLock> held;
  try {
    const fs::path lock = from_root(group, [&] {
      const fs::path path = scratch.emplace(fs::absolute(folder)).path() / "lock";
      held.emplace(path, std::nullopt).try_lock();
      return path.string();
    });
    checkup.add({lock_remark(folder, lock)});
  } catch (const GroupError& error) {
    checkup.add({problem("locks", std::format("{}; give --folder one that you can write to", error.what()))});
  }
}

}  // namespace

int doctor_command(const Group& group, const DoctorOptions& options) {
  on_root(group, [&] {
    if (!fs::is_directory(options.folder))
      throw InputError(std::format("--folder: {} is not a folder", options.folder.string()));
  });
  const std::vector<CheckModel> models = check_models_of(group, options.job);
  Checkup checkup(group);
  checkup.add(mpi_remarks(group));
  checkup.add(group.rank(Group::Scope::Node) == 0 ? slurm_remarks() : std::vector<Remark>());
  examine_locks(group, options.folder, checkup);
  examine_gpus(group, models, checkup);
  const int count = checkup.problems();
  if (group.is_root())
    std::println("{} problem{}", count == 0 ? "no" : std::to_string(count), count == 1 ? "" : "s");
  return count == 0 ? 0 : kExitFailure;
}

}  // namespace circuitsweep
