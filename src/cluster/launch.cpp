#include "cluster/launch.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <fstream>
#include <functional>
#include <memory>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/descriptor.h"
#include "base/text.h"
#include "cluster/stop.h"

namespace circuitsweep {
namespace {

constexpr const char* kTerminalVariable = "CIRCUITSWEEP_TERMINAL";
constexpr const char* kExitCodeVariable = "CIRCUITSWEEP_EXIT_CODE_FILE";

std::atomic<pid_t> launcher = 0;
std::atomic<bool> forwarded = false;

// mpirun kills its ranks on SIGINT and SIGTERM but passes SIGUSR1 on, so only a second Ctrl-C sends SIGTERM.
void forward(int number) {
  const bool again = forwarded.exchange(true);
  ::kill(launcher, again && number == SIGINT ? SIGTERM : SIGUSR1);
}

void set_environment() {
  // One host needs no network, and probing for one is slow.
  ::setenv("OMPI_MCA_pml", "ob1", 0);
  ::setenv("OMPI_MCA_btl", "^tcp,uct,ofi,openib,usnic,smcuda", 0);
  ::setenv("OMPI_MCA_accelerator", "null", 0);
  ::setenv("UCX_MEM_EVENTS", "no", 0);
  // If these variables were set, mpirun would spread the ranks over a Slurm allocation.
  for (const char* name : {"SLURM_JOBID", "SLURM_JOB_ID", "SLURM_NODELIST"}) ::unsetenv(name);
  if (const char* terminal = ::ttyname(STDERR_FILENO)) ::setenv(kTerminalVariable, terminal, 1);
}

// Starts a program, after calling `prepare` in the new process. Throws std::system_error if it cannot start.
pid_t start_process(std::vector<std::string> command, const std::function<void()>& prepare) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  std::array<int, 2> pipe{};  // It closes if the program starts, and otherwise carries the errno.
  const pid_t child = ::pipe2(pipe.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child == 0) {
    prepare();
    ::execvp(words.front(), words.data());
    std::ignore = ::write(pipe[1], &errno, sizeof errno);
    std::_Exit(EXIT_FAILURE);
  }
  int error = errno;
  if (child > 0) {
    ::close(pipe[1]);
    if (::read(pipe[0], &error, sizeof error) <= 0) error = 0;
    ::close(pipe[0]);
  }
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + command.front());
  return child;
}

int wait_status(pid_t child) {
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  return status;
}

}  // namespace

bool run_program(std::vector<std::string> command) {
  return wait_status(start_process(std::move(command), [] {})) == 0;
}

ProgramResult output_of(std::vector<std::string> command) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot make a temporary file");
  const auto redirect = [number = ::fileno(file.get())] {
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(number, stream);
  };
  const bool succeeded = wait_status(start_process(std::move(command), redirect)) == 0;
  std::ifstream output(std::format("/proc/self/fd/{}", ::fileno(file.get())));
  return {.succeeded = succeeded, .text = {std::istreambuf_iterator(output), {}}};
}

std::string mpirun_path() {
  if (std::filesystem::exists(CIRCUITSWEEP_MPIRUN)) return CIRCUITSWEEP_MPIRUN;
  // This program was unpacked from an archive into an environment on another machine.
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename("mpirun");
}

int launch_ranks(int ranks, std::span<const std::string> arguments) {
  std::vector<std::string> command{mpirun_path(), "--allow-run-as-root", "--oversubscribe"};
  command.insert(command.end(), {"--bind-to", "none", "--stdin", "none", "-n", std::to_string(ranks)});
  command.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  command.append_range(arguments);
  set_environment();
  const int code_file = ::memfd_create("exit code", MFD_CLOEXEC);
  const std::string code_path = std::format("/proc/{}/fd/{}", ::getpid(), code_file);

  launcher = start_process(std::move(command), [&] {
    ::setenv(kExitCodeVariable, code_path.c_str(), 1);
    ::setpgid(0, 0);                     // The terminal's Ctrl-C now reaches mpirun only through forward().
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);  // No rank outlives this command.
  });
  for (const int number : kStopSignals) static_cast<void>(std::signal(number, forward));
  const int status = wait_status(launcher);
  unsigned char handed_over = 0;
  if (status == 0 && ::read(code_file, &handed_over, 1) == 1) return handed_over;
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  if (code <= 2 || code == kExitStopped) return code;
  return forwarded ? kExitStopped : EXIT_FAILURE;  // Any other code means that a signal ended a rank.
}

int hand_over_exit_code(int code, bool is_root) {
  const char* path = std::getenv(kExitCodeVariable);
  if (path == nullptr) return code;
  std::ofstream file(path, std::ios::in | std::ios::out);
  return file.put(static_cast<char>(code)).flush() || !is_root ? 0 : code;
}

void adopt_launcher_terminal() {
  const Descriptor terminal(environment_variable(kTerminalVariable), O_WRONLY | O_NOCTTY);
  if (::isatty(terminal.get()) != 0) ::dup2(terminal.get(), STDERR_FILENO);
}

}  // namespace circuitsweep
