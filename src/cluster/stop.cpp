#include "cluster/stop.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <limits>
#include <string_view>

#include "cluster/machine.h"

namespace circuitsweep {
namespace {

constexpr unsigned kGraceSeconds = 20;  // Slurm allows 30 between SIGTERM and SIGKILL
constexpr std::int64_t kDeadlineLeadSeconds = 60;

std::atomic<bool> requested = false;
std::atomic<bool> deferred = false;
std::atomic<bool> announced = false;

void request_stop() {
  requested = true;
  ::alarm(kGraceSeconds);
}

// The first SIGALRM marks the deadline. After a stop is requested, SIGALRM marks the end of the grace period.
void on_signal(int number) {
  if (!deferred || (requested && (number == SIGALRM || number == SIGINT))) std::_Exit(kExitStopped);
  if (requested) return;
  request_stop();
  constexpr std::string_view kNotice = "\nstopping once the units in flight are done\n";
  const int error = errno;
  [[maybe_unused]] const ssize_t written =
      announced ? ::write(STDERR_FILENO, kNotice.data(), kNotice.size()) : 0;
  errno = error;
}

}  // namespace

void watch_for_stop() {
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

}  // namespace circuitsweep
