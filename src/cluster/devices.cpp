#include "cluster/devices.h"

#include <format>
#include <map>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "cluster/machine.h"

namespace circuitsweep {
namespace {

const char* why_no_gpu(const GpuAccess& access) {
  return access.built_with_cuda ? "no GPU is visible to CUDA (check the driver and CUDA_VISIBLE_DEVICES)"
                                : "this build has no CUDA support (see docs/gpu.md)";
}

}  // namespace

bool slurm_allocated_gpus() {
  return !environment_variable("SLURM_JOB_GPUS").empty() ||
         !environment_variable("SLURM_STEP_GPUS").empty() || environment_number("SLURM_GPUS_ON_NODE") > 0;
}

DeviceKind choose_kind(const GpuAccess& access) {
  if (access.visible > 0) return DeviceKind::Cuda;
  if (!access.allocated) return DeviceKind::Cpu;
  throw InputError(std::format("device: this Slurm job has GPUs, but {}; `device: cpu` runs without them",
                               why_no_gpu(access)));
}

int choose_gpu(const GpuAccess& access, int node_rank) {
  if (access.visible == 0)
    throw InputError(std::format("device: the job asks for cuda, but {}", why_no_gpu(access)));
  return node_rank % access.visible;  // check_distinct refuses more ranks than GPUs.
}

void check_distinct(std::span<const std::string> uuid_by_rank) {
  std::map<std::string, std::size_t> owners;
  for (std::size_t rank = 0; rank < uuid_by_rank.size(); ++rank) {
    const auto [owner, fresh] = owners.try_emplace(uuid_by_rank[rank], rank);
    if (fresh) continue;
    throw InputError(
        std::format("ranks {} and {} would share the GPU {}; start one rank a GPU, or set `device: cpu`",
                    owner->second, rank, owner->first));
  }
}

}  // namespace circuitsweep
