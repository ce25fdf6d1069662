#pragma once

#include <chrono>
#include <memory>

#include "cluster/collective.h"

namespace circuitsweep {

// Between ranks that have a GPU each, and their weights in its memory. Every rank calls this. A transfer
// that fails, or takes longer than `timeout` once all ranks have reached it, throws std::runtime_error.
std::unique_ptr<Collective> nccl_collective(const Group& group, int gpu,
                                            std::chrono::seconds timeout = std::chrono::minutes(10));

}  // namespace circuitsweep
