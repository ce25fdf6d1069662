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
  std::vector<int> taken;  // by task
  double busy = 0;         // the share of the ranks' time until the last one finishes
  std::size_t blocks_entered = 0;
};

// A task takes its cost times its rank's slowness.
Simulation simulate(const std::vector<Task>& tasks, const std::vector<double>& slowness) {
  Scheduler scheduler(static_cast<int>(slowness.size()));
  scheduler.start_phase(tasks);
  std::priority_queue<std::pair<double, int>, std::vector<std::pair<double, int>>, std::greater<>> idle;
  for (int rank = 0; rank < std::ssize(slowness); ++rank) idle.emplace(0, rank);
  Simulation result{.taken = std::vector<int>(tasks.size())};
  std::set<std::pair<int, int>> entered;
  double end = 0;
  while (!idle.empty()) {
    const auto [time, rank] = idle.top();
    idle.pop();
    end = time;
    const std::optional<std::size_t> task = scheduler.next(rank);
    if (!task) continue;
    ++result.taken[*task];
    entered.emplace(rank, tasks[*task].block);
    result.busy += tasks[*task].cost * slowness[rank];
    idle.emplace(time + tasks[*task].cost * slowness[rank], rank);
  }
  result.busy /= end * static_cast<double>(slowness.size());
  result.blocks_entered = entered.size();
  return result;
}

// The last model is ten times as costly as the others.
std::vector<Task> random_tasks(int models, int blocks_a_model, int units_a_block, std::uint64_t seed) {
  Random random(seed);
  std::vector<Task> tasks;
  for (int block = 0; block < models * blocks_a_model; ++block) {
    const int model = block / blocks_a_model;
    for (int unit = 0; unit < units_a_block; ++unit) {
      tasks.push_back({model, block, (0.5 + random.uniform()) * (model == models - 1 ? 10 : 1)});
    }
  }
  random.shuffle(tasks);
  return tasks;
}

TEST(Scheduler, HandsOutEveryTaskOnce) {
  Random random(1);
  const auto up_to = [&](std::size_t most) { return 1 + static_cast<int>(random.below(most)); };
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const std::vector<Task> tasks = random_tasks(up_to(3), up_to(5), up_to(4), seed);
    EXPECT_THAT(simulate(tasks, std::vector<double>(up_to(20), 1)).taken, ::testing::Each(1)) << seed;
  }
}

TEST(Scheduler, ReturnsToARanksOwnBlocksInTheNextPhaseNewestFirst) {
  const std::vector<Task> tasks{{0, 0, 4}, {0, 1, 3}, {0, 2, 2}, {0, 3, 1}};
  Scheduler scheduler(2);
  scheduler.start_phase(tasks);
  const auto take = [&] {
    return std::vector{scheduler.next(0), scheduler.next(1), scheduler.next(1), scheduler.next(0)};
  };
  EXPECT_THAT(take(), ::testing::ElementsAre(0, 1, 2, 3));
  scheduler.start_phase(tasks);
  EXPECT_THAT(take(), ::testing::ElementsAre(3, 2, 1, 0));
  EXPECT_EQ(scheduler.next(0), std::nullopt);
}

TEST(Scheduler, KeepsARankOnItsModel) {
  Scheduler scheduler(1);
  scheduler.start_phase(std::vector<Task>{{0, 0, 9}, {1, 1, 8}, {0, 2, 1}});
  EXPECT_THAT((std::vector{scheduler.next(0), scheduler.next(0), scheduler.next(0)}),
              ::testing::ElementsAre(0, 2, 1));
}

TEST(Scheduler, KeepsManyRanksBusyDespiteALargeModelAndASlowRank) {
  std::vector<double> slowness(512, 1);
  slowness[7] = 2;
  const std::vector<Task> tasks = random_tasks(4, 512, 5, 0);  // 20 units a rank
  const Simulation result = simulate(tasks, slowness);
  EXPECT_GT(result.busy, 0.9);
  EXPECT_LT(result.blocks_entered, 4 * 512 * 3 / 2);
}

TEST(Scheduler, KeepsAReservedBlockForItsRankUntilOthersRunDry) {
  const std::vector<Task> tasks{{0, 0, 4}, {0, 1, 3}, {0, 2, 2}, {0, 3, 1}};
  Scheduler scheduler(2);
  scheduler.start_phase(tasks);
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
