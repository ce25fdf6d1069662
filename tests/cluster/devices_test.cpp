#include "cluster/devices.h"

#include <gmock/gmock.h>

#include "cluster/wait.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

using ::testing::HasSubstr;

TEST(Devices, AutoTakesAVisibleGpuAndNeverWastesAnAllocation) {
  EXPECT_EQ(choose_kind({.built_with_cuda = true, .visible = 2}), DeviceKind::Cuda);
  EXPECT_EQ(choose_kind({.built_with_cuda = true}), DeviceKind::Cpu);
  EXPECT_THAT(input_error([] { choose_kind({.built_with_cuda = true, .allocated = true}); }),
              HasSubstr("no GPU is visible"));
  EXPECT_THAT(input_error([] { choose_kind({.allocated = true}); }), HasSubstr("no CUDA support"));
}

TEST(Devices, EachRankOfANodeTakesItsOwnGpu) {
  EXPECT_EQ(choose_gpu({true, 4}, 3), 3);
  EXPECT_EQ(choose_gpu({true, 1}, 3), 0);  // Slurm binds one GPU to each task.
  EXPECT_THAT(input_error([] { choose_gpu({true, 0}, 0); }), HasSubstr("asks for cuda"));
}

TEST(Devices, TwoRanksOnOneGpuAreNamed) {
  std::vector<std::string> uuids{"a", "b", "c"};
  EXPECT_EQ(input_error([&] { check_distinct(uuids); }), "no error");
  uuids.emplace_back("b");
  EXPECT_THAT(input_error([&] { check_distinct(uuids); }), HasSubstr("ranks 1 and 3 would share the GPU b"));
}

TEST(Waiting, EndsWithTheConditionOrTheTimeOut) {
  int polls = 0;
  EXPECT_TRUE(sleep_until([&] { return ++polls == 5; }));
  EXPECT_FALSE(sleep_until([] { return false; }, std::chrono::milliseconds(2)));
}

}  // namespace
}  // namespace circuitsweep::testing
