#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "cluster/group.h"
#include "cluster/scheduler.h"

namespace circuitsweep {

// Work items that do not depend on each other, and the callbacks that run them.
struct Phase {
  std::span<const WorkItem> items;
  std::function<void(std::size_t item)> run;  // Called on the rank that gets the item. It must not throw.
  std::function<void(std::size_t item)> finished;  // Called on rank 0, by one of its two threads at a time.
  std::function<bool()> should_stop;               // Called on every rank.
  std::function<void(int block)> expect;  // Optional. Before `run`, names the rank's likely next block.
};

// Runs each item once, on some rank. Rank 0 hands out items from a second thread, and also runs items. Once
// any rank should stop, no further item starts. Every rank calls this, and it returns whether all items ran.
bool dispatch(const Group& group, Scheduler& scheduler, const Phase& phase);

}  // namespace circuitsweep
