#include "cluster/stop.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <limits>

#include "cluster/machine.h"

namespace circuitsweep {
namespace {

constexpr unsigned kGraceSeconds = 20;  // Slurm allows 30 between SIGTERM and SIGKILL
constexpr std::int64_t kDeadlineLeadSeconds = 60;

std::atomic<bool> requested = false;

// SIGALRM marks first the deadline and then the end of the grace.
void on_signal(int number) {
  if (!requested.exchange(true)) {
    ::alarm(kGraceSeconds);
  } else if (number == SIGALRM || number == SIGINT) {
    std::_Exit(kExitStopped);
  }
}

}  // namespace

void watch_for_stop() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : kStopSignals) ::sigaction(number, &action, nullptr);
  ::sigaction(SIGALRM, &action, nullptr);
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));  // a file size limit fails the write, like a full disk

  if (const std::int64_t end = environment_number("SLURM_JOB_END_TIME").value_or(0); end > 0) {
    const std::int64_t left = end - std::time(nullptr);
    // A very short allocation still gets half of its time to work.
    const std::int64_t working = std::max(left - kDeadlineLeadSeconds, left / 2);
    if (working <= 0) return on_signal(SIGALRM);
    ::alarm(static_cast<unsigned>(std::min<std::int64_t>(working, std::numeric_limits<int>::max())));
  }
}

bool stop_requested() { return requested; }

}  // namespace circuitsweep
