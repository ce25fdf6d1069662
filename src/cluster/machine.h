#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cluster/group.h"

namespace circuitsweep {

// The number that a variable starts with: Slurm and OpenMP allow lists.
std::optional<std::int64_t> environment_number(const char* name);

// The bytes that a job may use on this node: the least of the free memory, its control groups' limits and
// Slurm's allocation. `root` holds proc/ and sys/.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

// The threads for one of a node's ranks, given the CPUs that each may run on. A CPU that several ranks may
// use is divided between them.
int fair_threads(std::span<const std::vector<int>> cpus_by_rank, int rank);

struct Cores {
  int threads = 1;
  std::string warning;  // where ranks are pinned while the job's other cores stay idle
};
// This rank's share, within a control group's quota and OMP_NUM_THREADS. Every rank calls this.
Cores rank_cores(const Group& group);

std::string processor_name();
std::string host_name();

}  // namespace circuitsweep
