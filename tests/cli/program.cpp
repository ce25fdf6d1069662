#include "cli/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "results/folder.h"
#include "support/pair_lines.h"
#include "tables/csv.h"

namespace circuitsweep::testing {
namespace fs = std::filesystem;

Program::Program() {
  for (const char* family : {"gpt2", "llama"}) fs::copy(tiny_folder(family), path(family));
  write_pairs("pairs.jsonl", pairs_);
}

Program::Process Program::start(const Words& arguments, const Words& environment) {
  Words command{"env", "--chdir", folder_.path()};
  command.emplace_back("CUDA_VISIBLE_DEVICES=");  // a test that wants a GPU names it
  command.push_back("XDG_STATE_HOME=" + path("state").string());
  command.insert(command.end(), environment.begin(), environment.end());
  const char* moved = std::getenv("CIRCUITSWEEP_PROGRAM");
  command.emplace_back(moved != nullptr ? moved : CIRCUITSWEEP_PROGRAM);
  command.insert(command.end(), arguments.begin(), arguments.end());
  std::vector<char*> words(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();

  Process process{.log = "call" + std::to_string(++calls_)};
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, path(process.log + ".out").c_str(),
                                     O_WRONLY | O_CREAT, 0600);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, path(process.log + ".err").c_str(),
                                     O_WRONLY | O_CREAT, 0600);
  const int error = ::posix_spawnp(&process.id, words.front(), &actions, nullptr, words.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  return process;
}

Outcome Program::finish(const Process& process) const {
  int status = 0;
  rusage usage{};
  ::wait4(process.id, &status, 0, &usage);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read(process.log + ".out"),
          read(process.log + ".err"), 1024.0 * static_cast<double>(usage.ru_maxrss)};
}

Outcome Program::run(const std::string& out, const Words& more, const Words& environment) {
  Words arguments{"run", "job.yaml", "--out", out};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return call(arguments, environment);
}

void Program::write_pairs(const std::string& name, std::span<const Pair> pairs) const {
  write(name, as_json_lines(pairs));
}

void Program::spoil_weights(const std::string& model) const {
  const std::string file = model + "/model.safetensors";
  std::string weights = read(file);
  std::fill(weights.begin() + std::ssize(weights) / 2, weights.end(), '\xff');
  write(file, weights);
}

std::string Program::read(const std::string& name) const {
  return read_file(path(name), std::size_t{1} << 30);
}

std::vector<CsvRow> Program::rows(const std::string& name) const {
  const std::vector<Fields> table = read_table(path(name));
  std::vector<CsvRow> named(table.size() - 1);
  for (std::size_t row = 1; row < table.size(); ++row) {
    for (std::size_t column = 0; column < table[0].size(); ++column)
      named[row - 1][table[0][column]] = table[row][column];
  }
  return named;
}

std::string Program::tables(const std::string& out) const {
  std::string text;
  for (const std::string_view name : output::kFiles) {
    // A folder of an earlier release has no maps.csv.
    if (name == output::kMapTable && !fs::exists(path(out) / name)) continue;
    if (name.ends_with(".csv")) text += read(fs::path(out) / name);
  }
  return text;
}

std::vector<fs::path> Program::files(const std::string& folder) const {
  std::vector<fs::path> found;
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(path(folder), absent)) {
    if (entry.is_regular_file(absent)) found.push_back(entry);
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace circuitsweep::testing
