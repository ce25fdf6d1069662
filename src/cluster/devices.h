#pragma once

// Chooses each rank's device. A job that was given GPUs runs on the CPU only if it asks to.

#include <span>
#include <string>

#include "circuitsweep/device.h"

namespace circuitsweep {

struct GpuAccess {
  bool built_with_cuda = false;
  int visible = 0;
  bool allocated = false;  // Slurm has given this job GPUs
};
bool slurm_allocated_gpus();

// Resolves `device: auto`. Throws InputError if Slurm allocated GPUs that this process cannot use.
DeviceKind choose_kind(const GpuAccess& access);

// The only visible GPU, or else the GPU numbered `node_rank`. Throws InputError if no GPU is visible.
int choose_gpu(const GpuAccess& access, int node_rank);

// Throws InputError if two ranks have the same GPU, because NCCL would hang.
void check_distinct(std::span<const std::string> uuid_by_rank);

}  // namespace circuitsweep
