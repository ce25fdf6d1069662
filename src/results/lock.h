#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "base/descriptor.h"

// A lock that holds between the nodes of a cluster. The kernel's locks hold only within a node on some file
// systems, such as Lustre mounted `localflock`, and others have none. So a holder also keeps a heartbeat,
// which is a file beside the lock that it touches every few seconds.
namespace circuitsweep {

// A numbered part of a lock, which any number of holders may share. Without a number it is the whole lock,
// which excludes every other holder.
using LockPart = std::optional<int>;

class Heartbeat;

class FileLock {
 public:
  // Opens or makes the file, without locking it. Throws std::system_error.
  FileLock(std::filesystem::path path, LockPart part);
  ~FileLock();

  // Returns false if a live process holds the lock. If only a heartbeat says so, this waits for its next
  // beat, or until it has been silent for half a minute, and in any case for a few seconds.
  bool try_lock();

 private:
  std::filesystem::path path_;
  LockPart part_;
  Descriptor file_;
  std::unique_ptr<Heartbeat> heartbeat_;
};

// What the kernel alone says about a lock.
enum class KernelLock { Free, Held, Unsupported };
KernelLock test_kernel_lock(const std::filesystem::path& lock, LockPart part);

// Whether a process holds the whole lock or, given a part, that part. This takes no lock, needs no write
// access and does not wait, so a holder that was killed on another node counts for half a minute more.
bool is_held(const std::filesystem::path& path, LockPart part);

}  // namespace circuitsweep
