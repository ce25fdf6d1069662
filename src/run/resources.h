#pragma once

#include <memory>

#include "run/worker.h"

namespace circuitsweep {

// This rank's device, threads and route to the others. Every rank makes one. Throws GroupError.
class Resources {
 public:
  Resources(const Group& group, DeviceKind kind);

  RankContext context() const { return {group_, *collective_, device_, threads_, gpus_}; }

 private:
  void claim_gpu();

  const Group& group_;
  Device device_;
  int threads_ = 1;
  std::vector<Gpu> gpus_;
  std::unique_ptr<Collective> collective_;
};

}  // namespace circuitsweep
