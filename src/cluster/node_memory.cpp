#include "cluster/node_memory.h"

#include <sys/mman.h>
#include <sys/shm.h>

#include <cerrno>
#include <cstdint>
#include <format>
#include <string>
#include <system_error>

#include "base/log.h"

namespace circuitsweep {

NodeMemory::NodeMemory(const Group& group, std::size_t size) : size_(size) {
  int error = 0;
  const auto attach = [&](int segment) {
    void* start = segment < 0 ? nullptr : ::shmat(segment, nullptr, 0);
    if (start == nullptr || reinterpret_cast<std::intptr_t>(start) == -1) {
      error = errno;
    } else {
      start_.reset(static_cast<std::byte*>(start), ::shmdt);
    }
  };
  const bool creates = group.rank(Group::Scope::Node) == 0;
  int segment = -1;
  if (creates) {
    segment = ::shmget(IPC_PRIVATE, size, IPC_CREAT | 0600);
    attach(segment);
    if (segment >= 0) ::shmctl(segment, IPC_RMID, nullptr);  // Linux still lets the other ranks attach.
  }
  // The creator sends the segment's id, or its negated errno.
  segment = std::stoi(group.broadcast(std::to_string(error == 0 ? segment : -error), Group::Scope::Node));
  if (segment < 0) error = -segment;
  if (!creates && error == 0) attach(segment);
  group.barrier(Group::Scope::Node);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(),
                            std::format("cannot share {} between the ranks of a node", format_bytes(size)));
  }
  ::madvise(start_.get(), size, MADV_HUGEPAGE);  // This is only advice, so it may fail.
}

}  // namespace circuitsweep
