#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "cluster/group.h"
#include "cluster/scheduler.h"

namespace circuitsweep {

struct Phase {
  std::span<const Task> tasks;
  std::function<void(std::size_t task)> run;       // on whichever rank is given the task. Must not throw
  std::function<void(std::size_t task)> finished;  // on rank 0, from either of its threads, one at a time
  std::function<bool()> should_stop;               // asked on every rank
  // Optional. Told before `run` of the block that this rank is likely to get next.
  std::function<void(int block)> expect;
};

// Runs each task once, on some rank. Rank 0 hands tasks out from a thread of its own and works as well.
// Once any rank should stop, no further task starts. Every rank calls this, and learns whether all tasks ran.
bool dispatch(const Group& group, Scheduler& scheduler, const Phase& phase);

}  // namespace circuitsweep
