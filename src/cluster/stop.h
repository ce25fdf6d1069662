#pragma once

#include <array>
#include <csignal>

namespace circuitsweep {

inline constexpr int kExitStopped = 75;  // EX_TEMPFAIL: the same command resumes the run
inline constexpr std::array kStopSignals{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};

// From now on a stop signal, or the last minute before SLURM_JOB_END_TIME, asks this process to stop. Where
// it is still running 20 s later, or is interrupted a second time, it exits with kExitStopped at once.
void watch_for_stop();
bool stop_requested();

}  // namespace circuitsweep
