#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "cluster/group.h"

namespace circuitsweep {

// Zeroed memory that the ranks of a node share. It is a System V segment, so the size of /dev/shm does not
// limit it, and the kernel frees it when its last user ends, even by a kill.
class NodeMemory {
 public:
  // Every rank of the node must call this. Throws std::system_error on each rank that cannot get the memory.
  NodeMemory(const Group& group, std::size_t size);

  std::span<std::byte> bytes() const { return {start_.get(), size_}; }

 private:
  std::shared_ptr<std::byte> start_;
  std::size_t size_;
};

}  // namespace circuitsweep
