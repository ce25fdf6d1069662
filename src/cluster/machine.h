#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cluster/group.h"

namespace circuitsweep {

// The number that an environment variable starts with. More may follow, since Slurm and OpenMP allow lists.
std::optional<std::int64_t> environment_number(const char* name);

// The bytes that a job may use on this node: the least of the free memory, the limits of the job's control
// groups, and Slurm's allocation. `root` is the folder that holds proc/ and sys/.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

// The threads for `rank`, given the CPUs that each of the node's ranks may use. Shared CPUs are divided up.
int fair_threads(std::span<const std::vector<int>> cpus_by_rank, int rank);

struct Cores {
  int threads = 1;
  std::string warning;  // Set if ranks are pinned to one core each while the job's other cores stay idle.
};
// This rank's threads, limited by a control group's quota and by OMP_NUM_THREADS. Every rank must call this.
Cores rank_cores(const Group& group);

std::string processor_name();
std::string nvidia_driver_release();  // as in "580.65.06"; empty if the kernel has no such driver
std::string host_name();

}  // namespace circuitsweep
