#include "cluster/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <format>
#include <fstream>
#include <limits>
#include <map>
#include <ranges>
#include <set>
#include <string_view>

#include "base/json.h"
#include "base/text.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

// What follows "name:" in a file of /proc.
std::string proc_field(const fs::path& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t start = line.find_first_not_of(" \t:", name.size());
    if (line.starts_with(name) && start != std::string::npos) return line.substr(start);
  }
  return {};
}

// The positive numbers that a file starts with. A control group spells "no limit" as `max` or -1.
std::vector<double> limits_in(const fs::path& path) {
  std::ifstream file(path);
  std::vector<double> numbers;
  for (double number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

// The folders of this process's control groups for a controller, and of their ancestors, in cgroup v1 and v2.
std::vector<fs::path> control_groups(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, names, path;
       std::getline(file, id, ':') && std::getline(file, names, ':') && std::getline(file, path);) {
    if (!names.empty() && !std::format(",{},", names).contains(std::format(",{},", controller))) continue;
    folders.push_back(root / "sys/fs/cgroup" / names);
    for (const fs::path& part : fs::path(path).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

double cpu_quota() {
  double cpus = std::numeric_limits<double>::infinity();
  for (const fs::path& folder : control_groups("/", "cpu")) {
    std::vector<double> numbers;  // quota, period
    for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"})
      numbers.append_range(limits_in(folder / name));
    if (numbers.size() == 2) cpus = std::min(cpus, numbers[0] / numbers[1]);
  }
  return cpus;
}

std::vector<int> allowed_cpus() {
  cpu_set_t set{};
  ::sched_getaffinity(0, sizeof set, &set);
  const auto allowed = [&](int cpu) { return CPU_ISSET(cpu, &set) != 0; };
  return std::views::iota(0, CPU_SETSIZE) | std::views::filter(allowed) | std::ranges::to<std::vector>();
}

// The CPUs that the job has on this node, whatever its ranks are pinned to.
std::int64_t job_cpus() {
  return environment_number("SLURM_CPUS_ON_NODE").value_or(::sysconf(_SC_NPROCESSORS_ONLN));
}

}  // namespace

std::optional<std::int64_t> environment_number(const char* name) {
  const std::string text = environment_variable(name);
  std::int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

std::uint64_t available_memory(const fs::path& root) {
  double bytes = 0x1p62;
  const auto limit_to = [&](double limit) { bytes = limit > 0 ? std::min(bytes, limit) : bytes; };
  limit_to(1024 * std::strtod(proc_field(root / "proc/meminfo", "MemAvailable").c_str(), nullptr));
  for (const fs::path& folder : control_groups(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      for (const double limit : limits_in(folder / name)) limit_to(limit);
    }
  }
  const auto mebibytes = [](const char* name) {
    return 0x1p20 * static_cast<double>(environment_number(name).value_or(0));
  };
  limit_to(mebibytes("SLURM_MEM_PER_NODE"));
  limit_to(mebibytes("SLURM_MEM_PER_CPU") * static_cast<double>(job_cpus()));
  return static_cast<std::uint64_t>(bytes);
}

int fair_threads(std::span<const std::vector<int>> cpus_by_rank, int rank) {
  std::map<int, int> users;
  for (const int cpu : std::views::join(cpus_by_rank)) ++users[cpu];
  double portion = 1e-6;  // Starts above 0, so that three rounded thirds make a whole CPU.
  for (const int cpu : cpus_by_rank[rank]) portion += 1.0 / users[cpu];
  return std::max(1, static_cast<int>(portion));
}

Cores rank_cores(const Group& group) {
  const std::vector<int> allowed = allowed_cpus();
  std::vector<std::vector<int>> cpus_by_rank;
  std::set<int> used;
  for (const std::string& text : group.all_gather(Json(allowed).dump(), Group::Scope::Node)) {
    const std::vector<int>& cpus = cpus_by_rank.emplace_back(Json::parse(text).get<std::vector<int>>());
    used.insert_range(cpus);
  }
  double threads = fair_threads(cpus_by_rank, group.rank(Group::Scope::Node));
  threads = std::min(threads, std::ceil(cpu_quota() / group.size(Group::Scope::Node)));
  if (const auto asked = environment_number("OMP_NUM_THREADS").value_or(0); asked > 0)
    threads = std::min(threads, static_cast<double>(asked));
  Cores cores{.threads = static_cast<int>(threads)};
  const bool one_core = allowed.size() <= (limits_in("/sys/devices/system/cpu/smt/active").empty() ? 1U : 2U);
  if (one_core && std::ssize(used) < job_cpus()) {
    cores.warning = std::format(
        "rank {} is pinned to one core, and the ranks on {} use {} of its {} CPUs; start more ranks, or pass "
        "`--bind-to none` to mpirun or `--cpus-per-task` to srun",
        group.rank(), host_name(), used.size(), job_cpus());
  }
  return cores;
}

std::string processor_name() { return proc_field("/proc/cpuinfo", "model name"); }

std::string nvidia_driver_release() {
  std::string release;
  std::ifstream("/sys/module/nvidia/version") >> release;
  return release;
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace circuitsweep
