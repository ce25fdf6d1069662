#include "cluster/scheduler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>

#include "base/random.h"

namespace circuitsweep {
namespace {

struct Simulation {
  std::vector<int> taken;  // by item
  double busy = 0;         // The fraction of the time that ranks work, until the last rank finishes.
  std::size_t blocks_entered = 0;
};

// An item takes its cost times its rank's slowness.
Simulation simulate(const std::vector<WorkItem>& items, const std::vector<double>& slowness) {
  Scheduler scheduler(static_cast<int>(slowness.size()));
  scheduler.start_phase(items);
  std::priority_queue<std::pair<double, int>, std::vector<std::pair<double, int>>, std::greater<>> idle;
  for (int rank = 0; rank < std::ssize(slowness); ++rank) idle.emplace(0, rank);
  Simulation result{.taken = std::vector<int>(items.size())};
  std::set<std::pair<int, int>> entered;
  double end = 0;
  while (!idle.empty()) {
    const auto [time, rank] = idle.top();
    idle.pop();
    end = time;
    const std::optional<std::size_t> item = scheduler.next(rank);
    if (!item) continue;
    ++result.taken[*item];
    entered.emplace(rank, items[*item].block);
    result.busy += items[*item].cost * slowness[rank];
    idle.emplace(time + items[*item].cost * slowness[rank], rank);
  }
  result.busy /= end * static_cast<double>(slowness.size());
  result.blocks_entered = entered.size();
  return result;
}

// The last model is ten times as costly as the others.
std::vector<WorkItem> random_items(int models, int blocks_per_model, int items_per_block,
                                   std::uint64_t seed) {
  Random random(seed);
  std::vector<WorkItem> items;
  for (int block = 0; block < models * blocks_per_model; ++block) {
    const int model = block / blocks_per_model;
    for (int unit = 0; unit < items_per_block; ++unit) {
      items.push_back({model, block, (0.5 + random.uniform()) * (model == models - 1 ? 10 : 1)});
    }
  }
  random.shuffle(items);
  return items;
}

TEST(Scheduler, HandsOutEveryItemOnce) {
  Random random(1);
  const auto up_to = [&](std::size_t most) { return 1 + static_cast<int>(random.below(most)); };
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const std::vector<WorkItem> items = random_items(up_to(3), up_to(5), up_to(4), seed);
    EXPECT_THAT(simulate(items, std::vector<double>(up_to(20), 1)).taken, ::testing::Each(1)) << seed;
  }
}

TEST(Scheduler, ReturnsToARanksBlocksInTheNextPhaseNewestFirst) {
  const std::vector<WorkItem> items{{0, 0, 4}, {0, 1, 3}, {0, 2, 2}, {0, 3, 1}};
  Scheduler scheduler(2);
  scheduler.start_phase(items);
  const auto take = [&] {
    return std::vector{scheduler.next(0), scheduler.next(1), scheduler.next(1), scheduler.next(0)};
  };
  EXPECT_THAT(take(), ::testing::ElementsAre(0, 1, 2, 3));
  scheduler.start_phase(items);
  EXPECT_THAT(take(), ::testing::ElementsAre(3, 2, 1, 0));
  EXPECT_EQ(scheduler.next(0), std::nullopt);
}

TEST(Scheduler, KeepsARankOnItsModel) {
  Scheduler scheduler(1);
  scheduler.start_phase(std::vector<WorkItem>{{0, 0, 9}, {1, 1, 8}, {0, 2, 1}});
  EXPECT_THAT((std::vector{scheduler.next(0), scheduler.next(0), scheduler.next(0)}),
              ::testing::ElementsAre(0, 2, 1));
}

TEST(Scheduler, KeepsManyRanksBusyDespiteALargeModelAndASlowRank) {
  std::vector<double> slowness(512, 1);
  slowness[7] = 2;
  const std::vector<WorkItem> items = random_items(4, 512, 5, 0);  // 20 items per rank
  const Simulation result = simulate(items, slowness);
  EXPECT_GT(result.busy, 0.9);
  EXPECT_LT(result.blocks_entered, 4 * 512 * 3 / 2);
}

TEST(Scheduler, KeepsAReservedBlockForItsRankUntilOthersRunDry) {
  const std::vector<WorkItem> items{{0, 0, 4}, {0, 1, 3}, {0, 2, 2}, {0, 3, 1}};
  Scheduler scheduler(2);
  scheduler.start_phase(items);
  EXPECT_EQ(scheduler.next(0), 0);
  EXPECT_EQ(scheduler.reserve_block(0), 1);
  EXPECT_EQ(scheduler.next(1), 2);
  EXPECT_EQ(scheduler.next(0), 1);
  EXPECT_EQ(scheduler.reserve_block(0), 3);
  EXPECT_EQ(scheduler.next(1), 3);
  EXPECT_EQ(scheduler.next(0), std::nullopt);
}

}  // namespace
}  // namespace circuitsweep
