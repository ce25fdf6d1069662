#include "cluster/launch.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <fstream>
#include <system_error>
#include <vector>

#include "base/descriptor.h"
#include "base/text.h"
#include "cluster/stop.h"

namespace circuitsweep {
namespace {

constexpr const char* kTerminalVariable = "CIRCUITSWEEP_TERMINAL";
constexpr const char* kExitCodeVariable = "CIRCUITSWEEP_EXIT_CODE_FILE";

std::atomic<pid_t> launcher = 0;
std::atomic<bool> forwarded = false;

// mpirun kills its ranks on SIGINT and SIGTERM, but passes SIGUSR1 on.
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
  // With these, mpirun would spread the ranks over a Slurm allocation.
  for (const char* name : {"SLURM_JOBID", "SLURM_JOB_ID", "SLURM_NODELIST"}) ::unsetenv(name);
  if (const char* terminal = ::ttyname(STDERR_FILENO)) ::setenv(kTerminalVariable, terminal, 1);
}

[[noreturn]] void become_mpirun(std::vector<char*>& words, const std::string& code_path) {
  ::setenv(kExitCodeVariable, code_path.c_str(), 1);
  ::setpgid(0, 0);                     // out of the terminal's reach: Ctrl-C comes through forward()
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);  // no rank outlives the command
  ::execv(words.front(), words.data());
  std::perror(words.front());
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

std::string mpirun_path() {
  if (std::filesystem::exists(CIRCUITSWEEP_MPIRUN)) return CIRCUITSWEEP_MPIRUN;
  // An archive that was unpacked into an environment on another machine.
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename("mpirun");
}

int launch_ranks(int ranks, std::span<const std::string> arguments) {
  std::vector<std::string> command{mpirun_path(), "--allow-run-as-root", "--oversubscribe"};
  command.insert(command.end(), {"--bind-to", "none", "--stdin", "none", "-n", std::to_string(ranks)});
  command.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  command.insert(command.end(), arguments.begin(), arguments.end());
  std::vector<char*> words(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  set_environment();
  const int code_file = ::memfd_create("exit code", MFD_CLOEXEC);
  const std::string code_path = std::format("/proc/{}/fd/{}", ::getpid(), code_file);

  launcher = ::fork();
  if (launcher == 0) become_mpirun(words, code_path);
  if (launcher < 0) throw std::system_error(errno, std::generic_category(), "cannot start mpirun");
  for (const int number : kStopSignals) static_cast<void>(std::signal(number, forward));
  int status = 0;
  while (::waitpid(launcher, &status, 0) < 0 && errno == EINTR) {
  }
  unsigned char handed_over = 0;
  if (status == 0 && ::read(code_file, &handed_over, 1) == 1) return handed_over;
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  if (code <= 2 || code == kExitStopped) return code;
  return forwarded ? kExitStopped : EXIT_FAILURE;  // a signal ended a rank
}

int hand_over_exit_code(int code) {
  const char* path = std::getenv(kExitCodeVariable);
  if (path == nullptr) return code;
  std::ofstream file(path, std::ios::in | std::ios::out);
  return file.put(static_cast<char>(code)).flush() ? 0 : code;
}

void adopt_launcher_terminal() {
  const Descriptor terminal(environment_variable(kTerminalVariable), O_WRONLY | O_NOCTTY);
  if (::isatty(terminal.get()) != 0) ::dup2(terminal.get(), STDERR_FILENO);
}

}  // namespace circuitsweep
