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

// Tells the batch script, if there is one on this node, that another start would not merely repeat this one.
// That holds once a result is stored. A stop signal from outside the job has the same effect.
void allow_requeue();

// Until this is called, SIGTERM does not count as a signal from outside the job.
void note_ranks_started();

}  // namespace circuitsweep
