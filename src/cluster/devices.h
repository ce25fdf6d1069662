#pragma once

// Which device each rank computes on. A job that was given GPUs never runs on the CPU unasked.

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

// For `device: auto`. Throws InputError in a GPU allocation that it cannot use.
DeviceKind choose_kind(const GpuAccess& access);

// One rank a GPU: the only visible one, or else the one with the rank's number on its node.
// Throws InputError where there is none.
int choose_gpu(const GpuAccess& access, int node_rank);

// Throws InputError where two ranks have the same GPU, on which NCCL would hang.
void check_distinct(std::span<const std::string> uuid_by_rank);

}  // namespace circuitsweep
