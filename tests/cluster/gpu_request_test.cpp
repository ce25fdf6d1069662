#include "cluster/gpu_request.h"

#include <gmock/gmock.h>

#include <ranges>
#include <string_view>

#include "base/text.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

SbatchOptions sbatch_options(std::string_view text) {
  return SbatchOptions(text | std::views::split(' ') | std::ranges::to<Words>());
}

std::string placement(std::string_view options, int ranks = 0) {
  const SbatchOptions sbatch = sbatch_options(options);
  return join(placement_options(sbatch, GpuRequest(sbatch, ranks)), " ");
}

Words resources(std::string_view options) {
  Words choices;
  for (const Words& choice : resource_choices(sbatch_options(options), std::uint64_t{6000} << 20))
    choices.push_back(join(choice, " "));
  return choices;
}

TEST(GpuRequest, EachGpuGetsATaskOnItsOwnNode) {
  EXPECT_EQ(placement("-N 2 --gpus-per-node=a100:4"), "--ntasks-per-node=4");
  EXPECT_EQ(placement("--gres scratch:9,gpu:h100:2"), "--ntasks-per-node=2");
  EXPECT_EQ(placement("--gpus-per-socket=2 --sockets-per-node=2"), "--ntasks-per-node=4");
  EXPECT_EQ(placement("-N2 --gpus-per-node=4", 6), "--ntasks-per-node=3");
  EXPECT_EQ(placement("--gpus-per-node=4 -n8"), "--ntasks-per-node=4");
  EXPECT_EQ(placement("-G8"), "--gpus-per-task=1 --ntasks=8");
  EXPECT_EQ(placement("--gpus=a100:3 -n3"), "--gpus-per-task=a100:1");
  EXPECT_EQ(placement("--gpus=a100:2,v100:1"), "--ntasks-per-gpu=1");
}

TEST(GpuRequest, AUsersOwnPlacementStays) {
  for (const char* options : {"--gpus-per-task=1 -n3", "--tres-per-task=cpu=2,gres/gpu=1 -n3",
                              "--gpus=4 --ntasks-per-gpu=1", "--gres=gpu:4 --tasks-per-node 2"})
    EXPECT_EQ(placement(options), "") << options;
}

TEST(GpuRequest, EachTaskGetsAGpuIfNoneIsAskedFor) {
  EXPECT_FALSE(GpuRequest(sbatch_options("--gres=scratch:9 --tres-per-task=cpu=2"), 0).has_gpus());
  EXPECT_EQ(placement("-N2"), "--gpus-per-node=1 --ntasks-per-node=1");
  EXPECT_EQ(placement("-N 2", 8), "--gpus-per-node=4 --ntasks-per-node=4");
  EXPECT_EQ(placement("--ntasks-per-node=2"), "--gpus-per-node=2");
  for (const char* options : {"-n 12", "-N2 -n3", "-N2-4 -n8"})
    EXPECT_EQ(placement(options), "--gpus-per-task=1") << options;
}

TEST(GpuRequest, MoreRanksThanGpusAreRefused) {
  const auto refusal = [](std::string_view options) {
    return input_error([&] { check_gpu_for_each_rank(GpuRequest(sbatch_options(options), 0)); });
  };
  EXPECT_THAT(refusal("-N2 --gres=gpu:2 -n5"),
              ::testing::HasSubstr("5 ranks are asked for, but only 4 GPUs"));
  EXPECT_THAT(refusal("--gres=gpu --ntasks-per-node=2"), ::testing::HasSubstr("2 ranks a node"));
  EXPECT_EQ(refusal("--gres=gpu:2 -n5"), "no error");  // Slurm takes as many nodes as that needs.
}

TEST(GpuRequest, CpusAndMemoryAreAddedUnlessTheUserGaveThem) {
  EXPECT_EQ(resources("-G2"),
            (Words{"--cpus-per-task=4 --mem-per-cpu=1500M", "--mem-per-cpu=6000M", "--cpus-per-task=4", ""}));
  for (const char* options : {"-c2", "--cpus-per-gpu 2", "--tres-per-task=gres/gpu:1,cpu:2"})
    EXPECT_EQ(resources(options), (Words{"--mem-per-cpu=3000M", ""})) << options;
  EXPECT_EQ(resources("--mem 9G"), (Words{"--cpus-per-task=4", ""}));
  for (const char* options : {"-c8 --mem-per-gpu=9G", "--exclusive -p long"})
    EXPECT_EQ(resources(options), Words{""}) << options;
}

}  // namespace
}  // namespace circuitsweep::testing
