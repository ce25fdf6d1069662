#include <gtest/gtest.h>

#include "base/random.h"
#include "fuzz/targets.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

std::string mutated(std::string bytes, Random& random) {
  for (std::size_t edits = 1 + random.below(2); edits > 0 && !bytes.empty(); --edits) {
    // Half fall near the start, where a file has its settings.
    const std::size_t at = random.below(random.below(2) == 0 ? bytes.size() : 1 + random.below(bytes.size()));
    const std::size_t kind = random.below(4);
    if (kind == 0) bytes[at] = static_cast<char>(random.next());
    if (kind == 1) bytes[at] = static_cast<char>('0' + random.below(10));
    if (kind == 2) bytes.erase(at, 1 + random.below(8));
    if (kind == 3) bytes.insert(at, bytes.substr(random.below(bytes.size()), 1 + random.below(8)));
  }
  return bytes;
}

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
