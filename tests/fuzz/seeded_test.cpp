#include <gtest/gtest.h>

#include "base/random.h"
#include "fuzz/targets.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

TEST(Fuzz, EveryParserReadsOrRefusesDamagedFiles) {
  constexpr int kTrials = 1500;
  for (const FuzzTarget& target : fuzz_targets()) {
    Random random(1);
    int read = 0;
    for (int trial = 0; trial < kTrials; ++trial) {
      const std::string bytes = mutated(target.seeds[random.below(target.seeds.size())], random);
      ASSERT_NO_THROW(read += input_error([&] { target.parse(bytes); }) == "no error" ? 1 : 0)
          << target.name << ", trial " << trial;
    }
    EXPECT_GT(read, 0) << target.name;
    EXPECT_LT(read, kTrials) << target.name;
  }
}

}  // namespace
}  // namespace circuitsweep::testing
