#pragma once

#include <span>
#include <string>
#include <vector>

namespace circuitsweep {

// Runs a program that is found on PATH, and returns whether it succeeded. Throws if it cannot be started.
bool run_program(std::vector<std::string> command);

struct ProgramResult {
  bool succeeded = false;
  std::string text;  // all that it wrote to stdout and stderr
};
// Like run_program, but keeps the output from the user.
ProgramResult output_of(std::vector<std::string> command);

// The path of the mpirun of the MPI that this program is linked with.
std::string mpirun_path();

// Runs this program as local ranks, and returns their exit code. A stop signal asks the ranks to stop
// cleanly.
int launch_ranks(int ranks, std::span<const std::string> arguments);

// Passes the ranks' agreed exit code to launch_ranks or a batch script, and returns the code for this rank to
// exit with. That is 0 if the code was passed on, because mpirun and srun complain about any other code, and
// kill the ranks that are still ending. Only ranks on the launcher's node can pass it on, and the root is
// one.
int hand_over_exit_code(int code, bool is_root = true);

// In a rank that launch_ranks started, sends stderr to the user's terminal, which mpirun hides behind a pipe.
void adopt_launcher_terminal();

}  // namespace circuitsweep
