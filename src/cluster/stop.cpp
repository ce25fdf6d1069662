#include "cluster/stop.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <limits>
#include <string_view>
#include <tuple>

#include "cluster/machine.h"

namespace circuitsweep {
namespace {

constexpr unsigned kGraceSeconds = 20;  // Slurm allows 30 between SIGTERM and SIGKILL
constexpr std::int64_t kDeadlineLeadSeconds = 60;

std::atomic<bool> requested = false;
std::atomic<bool> deferred = false;
std::atomic<bool> announced = false;
std::atomic<bool> ranks_started = false;
std::atomic<std::int64_t> deadline = std::numeric_limits<std::int64_t>::max();  // Unix time
std::atomic<const char*> requeue_file = nullptr;  // null once it has been written to

void request_stop() {
  requested = true;
  ::alarm(kGraceSeconds);
}

// A launcher sends SIGTERM to the other ranks when one fails to start, or is the first to reach the deadline.
bool is_from_outside(int number) {
  if (number == SIGTERM) return ranks_started && std::time(nullptr) + kGraceSeconds < deadline;
  return number != SIGALRM;
}

// The first SIGALRM marks the deadline. After a stop is requested, SIGALRM marks the end of the grace period.
void on_signal(int number) {
  const int error = errno;
  if (is_from_outside(number)) allow_requeue();
  if (!deferred || (requested && (number == SIGALRM || number == SIGINT))) std::_Exit(kExitStopped);
  if (!requested) {
    request_stop();
    constexpr std::string_view kNotice = "\nstopping once the units in flight are done\n";
    if (announced) std::ignore = ::write(STDERR_FILENO, kNotice.data(), kNotice.size());
  }
  errno = error;
}

}  // namespace

void watch_for_stop() {
  requeue_file = std::getenv("CIRCUITSWEEP_REQUEUE_FILE");
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : kStopSignals) ::sigaction(number, &action, nullptr);
  ::sigaction(SIGALRM, &action, nullptr);
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));  // A file size limit now fails a write, like a full disk.

  if (const std::int64_t end = environment_number("SLURM_JOB_END_TIME").value_or(0); end > 0) {
    const std::int64_t left = end - std::time(nullptr);
    // A very short allocation still gets half of its time to work.
    const std::int64_t working = std::max(left - kDeadlineLeadSeconds, left / 2);
    deadline = end - left + working;
    if (working <= 0) {
      request_stop();
      return;
    }
    ::alarm(static_cast<unsigned>(std::min<std::int64_t>(working, std::numeric_limits<int>::max())));
  }
}

void defer_stops(bool announce) {
  announced = announce;
  deferred = true;
}

bool stop_requested() { return requested; }

// A signal handler calls this, so it makes only system calls.
void allow_requeue() {
  const char* path = requeue_file.exchange(nullptr);
  const int file = path != nullptr ? ::open(path, O_WRONLY | O_CLOEXEC) : -1;
  if (file < 0) return;
  std::ignore = ::write(file, "\n", 1);
  ::close(file);
}

void note_ranks_started() { ranks_started = true; }

}  // namespace circuitsweep
