#pragma once

#include <chrono>
#include <memory>

#include "cluster/collective.h"

namespace circuitsweep {

// The collective for ranks that each hold the weights on a GPU. Every rank must call this. A transfer throws
// std::runtime_error if it fails, or takes longer than `timeout` once all ranks have reached it.
std::unique_ptr<Collective> nccl_collective(const Group& group, int gpu,
                                            std::chrono::seconds timeout = std::chrono::minutes(10));

}  // namespace circuitsweep
