#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "circuitsweep/error.h"
#include "cluster/collective.h"
#include "cluster/dispatch.h"
#include "cluster/node_memory.h"

// Runs alone and under mpirun. No test may return early on one rank, which would leave the others waiting.
namespace circuitsweep {
namespace {

const Group* world = nullptr;

class Ranks : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { world = new Group; }
  static void TearDownTestSuite() { delete world; }
};

TEST_F(Ranks, SumWholeNumbersExactly) {
  MpiCollective collective(*world);
  std::vector<std::int64_t> values(3'000'000, (std::int64_t{1} << 60) + world->rank());  // several pieces
  collective.sum(values);
  const std::int64_t size = world->size();
  EXPECT_EQ(std::ranges::count(values, (size << 60) + size * (size - 1) / 2), values.size());
}

TEST_F(Ranks, ExchangeText) {
  EXPECT_EQ(world->broadcast(world->is_root() ? "from the root" : "other"), "from the root");
  std::vector<std::string> expected(world->size());
  for (std::size_t rank = 0; rank < expected.size(); ++rank) expected[rank].assign(rank, 'x');
  EXPECT_EQ(world->all_gather(expected[world->rank()]), expected);
}

TEST_F(Ranks, ShareOneCopyOfWhatIsBroadcast) {
  const NodeMemory memory(*world, 5000);
  if (world->is_root()) std::ranges::fill(memory.bytes(), std::byte{7});
  MpiCollective(*world).broadcast(memory.bytes());
  EXPECT_EQ(std::ranges::count(memory.bytes(), std::byte{7}), 5000);
}

TEST_F(Ranks, AllLearnOfOneRanksError) {
  const auto last_rank_fails = [] {
    if (world->rank() == world->size() - 1) throw InputError("bad row");
  };
  EXPECT_THAT([&] { together(*world, last_rank_fails); },
              ::testing::Throws<GroupError>(
                  ::testing::AllOf(::testing::Property(&GroupError::what, ::testing::StrEq("bad row")),
                                   ::testing::Field(&GroupError::bad_input, true))));
}

TEST_F(Ranks, RunEveryTaskOnce) {
  Scheduler scheduler(world->size());
  for (const std::size_t count : {0, 1, 2, 50}) {
    std::vector<Task> tasks(count);
    for (std::size_t i = 0; i < count; ++i) tasks[i] = {0, static_cast<int>(i % 7), 1};
    std::vector<std::int64_t> runs(count);
    std::size_t reported = 0;
    EXPECT_TRUE(dispatch(*world, scheduler,
                         {tasks, [&](std::size_t task) { ++runs[task]; }, [&](std::size_t) { ++reported; },
                          [] { return false; }}));
    world->sum(runs);
    EXPECT_THAT(runs, ::testing::Each(1));
    EXPECT_EQ(reported, world->is_root() ? count : 0);
  }
}

TEST_F(Ranks, AllLearnOfAStop) {
  Scheduler scheduler(world->size());
  const std::vector<Task> tasks(5);
  const auto never = [](std::size_t) { ADD_FAILURE(); };
  EXPECT_FALSE(dispatch(*world, scheduler, {tasks, never, never, [] { return world->is_root(); }}));
}

}  // namespace
}  // namespace circuitsweep
