#pragma once

#include <memory>
#include <vector>

#include "base/json.h"
#include "circuitsweep/device.h"
#include "cluster/collective.h"

namespace circuitsweep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, name, uuid, memory)  // for messages, and for the manifest

// What this rank computes with, and how it reaches the other ranks.
struct RankContext {
  const Group& group;
  std::unique_ptr<Collective> collective = std::make_unique<MpiCollective>(group);
  Device device;
  int threads = 1;
  std::vector<Gpu> gpus;  // by rank; empty on the CPU

  const Gpu* gpu() const { return gpus.empty() ? nullptr : &gpus[group.rank()]; }
};

// Chooses this rank's threads and GPU. Every rank calls this. Throws GroupError.
RankContext set_up_rank(const Group& group, DeviceKind kind);

}  // namespace circuitsweep
