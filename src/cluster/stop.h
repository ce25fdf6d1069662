#pragma once

#include <array>
#include <csignal>

namespace circuitsweep {

inline constexpr int kExitStopped = 75;  // EX_TEMPFAIL: the same command resumes the run
inline constexpr std::array kStopSignals{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};

// From now on a stop signal, or the last minute before SLURM_JOB_END_TIME, ends this process with
// kExitStopped.
void watch_for_stop();

// From now on they only request a stop. The process still ends 20 s later, or on a second interrupt.
void defer_stops(bool announce);
bool stop_requested();

}  // namespace circuitsweep
