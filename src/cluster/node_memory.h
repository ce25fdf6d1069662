#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "cluster/group.h"

namespace circuitsweep {

// Zeroed memory that the ranks of a node share. It is a System V segment, which the size of /dev/shm does
// not limit and which the kernel frees with its last user, however that one ends.
class NodeMemory {
 public:
  // Every rank of the node calls this. Throws std::system_error on those that cannot have the memory.
  NodeMemory(const Group& group, std::size_t size);

  std::span<std::byte> bytes() const { return {start_.get(), size_}; }

 private:
  struct Detach {
    void operator()(std::byte* start) const;
  };
  std::unique_ptr<std::byte, Detach> start_;
  std::size_t size_;
};

}  // namespace circuitsweep
