#pragma once

#include <span>
#include <string>

namespace circuitsweep {

// The mpirun of the MPI that this program is linked with.
std::string mpirun_path();

// Runs this program as `ranks` local ranks, through the mpirun of the MPI that it is linked with, and returns
// their exit code. Stop signals reach the ranks as a request to stop cleanly.
int launch_ranks(int ranks, std::span<const std::string> arguments);

// What a rank should exit with, once all ranks have agreed on `code`. That is 0 where launch_ranks or a batch
// script could be told the code itself, since mpirun and srun would add a report of their own.
int hand_over_exit_code(int code);

// In a rank of launch_ranks: shows progress on the launching terminal, which mpirun would hide behind a pipe.
void adopt_launcher_terminal();

}  // namespace circuitsweep
