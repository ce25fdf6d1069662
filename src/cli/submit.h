#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"

namespace circuitsweep {

struct SubmitOptions {
  std::string launcher;  // srun or mpirun. If empty, the batch script chooses.
  bool dry_run = false;
  std::vector<std::string> sbatch;  // The arguments that are not this program's options, for sbatch.
};

// Checks the job, fetches its models, and queues it with one of the scripts in slurm/ (docs/slurm.md).
int submit_command(const Group& group, const RunOptions& run, const SubmitOptions& options);

}  // namespace circuitsweep
