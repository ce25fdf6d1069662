#include "cluster/machine.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "cluster/launch.h"
#include "support/support.h"

namespace circuitsweep {
namespace {

TEST(Threads, DivideSharedCpusBetweenRanks) {
  const std::vector<int> six{0, 1, 2, 3, 4, 5};
  EXPECT_EQ(fair_threads(std::vector{six, six, six}, 1), 2);
  EXPECT_EQ(fair_threads(std::vector<std::vector<int>>{{0, 1, 2}, {3}}, 0), 3);
  EXPECT_EQ(fair_threads(std::vector<std::vector<int>>(5, {0, 1}), 4), 1);
}

TEST(AvailableMemory, IsTheLeastOfTheNodeItsControlGroupsAndSlurm) {
  const testing::TemporaryFolder root;
  const auto write = [&](const std::filesystem::path& name, std::string_view text) {
    std::filesystem::create_directories(root.path() / name.parent_path());
    root.write(name.string(), text);
  };
  for (const char* name : {"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"}) ::unsetenv(name);
  write("proc/meminfo", "MemTotal:   9000000 kB\nMemAvailable:   8000000 kB\n");
  write("proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  EXPECT_EQ(available_memory(root.path()), 8'192'000'000);
  write("sys/fs/cgroup/job/memory.max", "7000000000\n");
  EXPECT_EQ(available_memory(root.path()), 7'000'000'000);
  write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "6000000000\n");
  EXPECT_EQ(available_memory(root.path()), 6'000'000'000);
  write("proc/self/cgroup", "4:hugetlb,memory:/\n");
  write("sys/fs/cgroup/hugetlb,memory/memory.limit_in_bytes", "5000000000\n");
  EXPECT_EQ(available_memory(root.path()), 5'000'000'000);
  ::setenv("SLURM_MEM_PER_CPU", "100", 1);
  ::setenv("SLURM_CPUS_ON_NODE", "4", 1);
  EXPECT_EQ(available_memory(root.path()), 400 << 20);
}

TEST(RunProgram, TellsFailureFromAMissingProgram) {
  EXPECT_TRUE(run_program({"sh", "-c", "test \"$0\" = 'a b'", "a b"}));
  EXPECT_FALSE(run_program({"sh", "-c", "exit 3"}));
  EXPECT_THROW(run_program({"/no/such/program"}), std::system_error);
}

}  // namespace
}  // namespace circuitsweep
