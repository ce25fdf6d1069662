#pragma once

#include <array>
#include <csignal>

namespace circuitsweep {

inline constexpr int kExitStopped = 75;  // EX_TEMPFAIL: running the same command again resumes the run.
inline constexpr std::array kStopSignals{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};

// From now on, a stop signal or the last minute before SLURM_JOB_END_TIME ends the process with kExitStopped.
void watch_for_stop();

// From now on, those events only request a stop. The process still ends 20 s later, or on a second Ctrl-C.
void defer_stops(bool announce);
bool stop_requested();

}  // namespace circuitsweep
