#pragma once

#include <cstdint>
#include <vector>

#include "cluster/sbatch_options.h"

// What `submit` adds to a request for GPUs. The tables of docs/slurm.md show the results.
namespace circuitsweep {

// The tasks and GPUs that the options ask for. A count is 0 if they leave it open.
struct GpuRequest {
  GpuRequest(const SbatchOptions& sbatch, int ranks);

  bool has_gpus() const { return gpus + gpus_per_node + gpus_per_task > 0; }
  int likely_ranks() const;

  int nodes;
  int tasks_per_node;
  int tasks;
  int gpus_per_task;
  int gpus_per_node;
  int gpus;
};

// Throws InputError if some ranks would have to share a GPU.
void check_gpu_for_each_rank(const GpuRequest& request);

// The options that give each task a GPU on its own node, and each GPU a task unless the user chose fewer.
Words placement_options(const SbatchOptions& sbatch, const GpuRequest& request);

// The options for a rank's CPUs and memory, as far as the user gave none. A cluster may refuse either, so
// this returns every choice of them, from the best to none at all.
std::vector<Words> resource_choices(const SbatchOptions& sbatch, std::uint64_t rank_bytes);

}  // namespace circuitsweep
