// With LD_PRELOAD, this makes a process see the locks of a cluster's file system from one of its nodes.
//   TEST_NODE       the node's number, which is also in its host name
//   TEST_MOUNT      nfs: flock(2) takes a byte-range lock, so an exclusive one needs a writable descriptor
//                   localflock: the same, but locks hold only within a node
//                   noflock: every call for a lock fails
//   TEST_READ_ONLY  if set, open(2) refuses to write
#undef _FORTIFY_SOURCE  // It would define `open` in the header.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <format>
#include <string>
#include <string_view>

namespace {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int fail(int error) {
  errno = error;
  return -1;
}

int lock_range(int descriptor, int command, struct flock& range) {
  if (setting("TEST_MOUNT") == "noflock") return fail(ENOSYS);
  if (setting("TEST_MOUNT") == "localflock") {
    constexpr off_t kBytesPerNode = 1 << 20;  // Each node locks its own part of the file.
    range.l_start += kBytesPerNode * std::stoi(std::string(setting("TEST_NODE")));
    if (range.l_len == 0) range.l_len = kBytesPerNode;
  }
  return static_cast<int>(::syscall(SYS_fcntl, descriptor, command, &range));
}

}  // namespace

// NOLINTBEGIN(cert-dcl50-cpp, modernize-avoid-variadic-functions,
// readability-inconsistent-declaration-parameter-name): these replace the C library's
#pragma GCC visibility push(default)

extern "C" int fcntl(int descriptor, int command, ...) {
  std::va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  for (const int locking : {F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW}) {
    if (command == locking) return lock_range(descriptor, command, *static_cast<struct flock*>(argument));
  }
  return static_cast<int>(::syscall(SYS_fcntl, descriptor, command, argument));
}

extern "C" int flock(int descriptor, int operation) noexcept {
  struct flock range{.l_type = F_UNLCK};
  if ((operation & LOCK_SH) != 0) range.l_type = F_RDLCK;
  if ((operation & LOCK_EX) != 0) range.l_type = F_WRLCK;
  return lock_range(descriptor, (operation & LOCK_NB) != 0 ? F_OFD_SETLK : F_OFD_SETLKW, range);
}

extern "C" int open(const char* path, int flags, ...) {
  std::va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  if ((flags & O_ACCMODE) != O_RDONLY && !setting("TEST_READ_ONLY").empty()) return fail(EACCES);
  return static_cast<int>(::syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

extern "C" int gethostname(char* name, size_t room) noexcept {
  *std::format_to_n(name, static_cast<std::ptrdiff_t>(room) - 1, "node-{}", setting("TEST_NODE")).out = '\0';
  return 0;
}

#pragma GCC visibility pop
// NOLINTEND(cert-dcl50-cpp, modernize-avoid-variadic-functions,
// readability-inconsistent-declaration-parameter-name)
