#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/full.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "circuitsweep/device.h"
#include "circuitsweep/error.h"
#include "cluster/collective.h"
#include "cluster/dispatch.h"
#include "cluster/nccl.h"
#include "cluster/node_memory.h"
#include "gpu/runtime.h"
#include "kernels/device_tensors.h"

// Runs alone and under mpirun. No test may return early on one rank, which would leave the others waiting.
namespace circuitsweep {
namespace {

const Group* world = nullptr;

// MPI starts once in a process.
class World : public ::testing::Environment {
 public:
  void SetUp() override { world = new Group; }
  void TearDown() override { delete world; }
};
const auto* const kWorld = ::testing::AddGlobalTestEnvironment(new World);

class Ranks : public ::testing::Test {};

// The same tests for MPI between CPU ranks and for NCCL between GPUs.
class RanksCollective : public Ranks, public ::testing::WithParamInterface<DeviceKind> {
 protected:
  void SetUp() override {
    if (GetParam() == DeviceKind::Cpu) {
      collective = std::make_unique<MpiCollective>(*world);
      return;
    }
    if (std::ssize(visible_gpus()) < world->size()) GTEST_SKIP() << "needs a GPU for each rank";
    collective = nccl_collective(*world, world->rank());
  }

  std::unique_ptr<Collective> collective;
};

INSTANTIATE_TEST_SUITE_P(Ranks, RanksCollective, ::testing::Values(DeviceKind::Cpu, DeviceKind::Cuda),
                         [](const auto& test) { return test.param == DeviceKind::Cpu ? "mpi" : "cuda"; });

TEST_P(RanksCollective, SumsWholeNumbersExactly) {
  std::vector<std::int64_t> values(3'000'000, (std::int64_t{1} << 60) + world->rank());  // several pieces
  collective->sum(values);
  const std::int64_t size = world->size();
  EXPECT_EQ(std::ranges::count(values, (size << 60) + size * (size - 1) / 2), values.size());
}

TEST_F(Ranks, SumTablesInPacketsOfAnySize) {
  MpiCollective collective(*world);
  const std::int64_t n = world->size();
  for (const std::size_t packet_bytes : {0, 24, 1000}) {
    std::vector<std::vector<std::int64_t>> tables{{1}, {2, 3}, {}, {4, 5, 6, 7}, {8}};
    sum_tables(collective, std::vector<std::span<std::int64_t>>(tables.begin(), tables.end()), packet_bytes);
    EXPECT_EQ(tables, (decltype(tables){{n}, {2 * n, 3 * n}, {}, {4 * n, 5 * n, 6 * n, 7 * n}, {8 * n}}));
  }
}

TEST_F(Ranks, ExchangeText) {
  EXPECT_EQ(world->broadcast(world->is_root() ? "from the root" : "other"), "from the root");
  std::vector<std::string> expected(world->size());
  for (std::size_t rank = 0; rank < expected.size(); ++rank) expected[rank].assign(rank, 'x');
  EXPECT_EQ(world->all_gather(expected[world->rank()]), expected);
}

TEST_P(RanksCollective, BroadcastsWeights) {
  constexpr int kSize = 5000;
  const NodeMemory shared(*world, kSize);  // one copy for the CPU ranks of a node
  at::Tensor weights = at::from_blob(shared.bytes().data(), {kSize}, at::kByte);
  if (GetParam() == DeviceKind::Cuda)
    weights = kernels::blank({kSize}, kernels::tensor_device({DeviceKind::Cuda, world->rank()}), at::kByte);
  if (world->is_root()) kernels::transfer(at::full({kSize}, 7, at::kByte), weights);
  collective->broadcast({static_cast<std::byte*>(weights.data_ptr()), kSize});
  EXPECT_TRUE(kernels::on_host(weights).eq(7).all().item<bool>());
}

TEST_F(Ranks, BroadcastWeightsThroughTheHostInPieces) {
  if (visible_gpus().empty()) GTEST_SKIP() << "no GPU";
  const at::Tensor of_root = at::arange(5000, at::kInt);
  const at::Tensor weights = kernels::blank({5000}, kernels::tensor_device({DeviceKind::Cuda, 0}), at::kInt);
  kernels::transfer(of_root.add(world->rank()), weights);
  StagedCollective(*world, /*gpu=*/0, /*piece_bytes=*/3001)
      .broadcast({static_cast<std::byte*>(weights.data_ptr()), weights.nbytes()});
  EXPECT_TRUE(kernels::on_host(weights).equal(of_root));
}

TEST_F(Ranks, GiveUpOnAnEmulatedPeerThatNeverAnswers) {
  if (std::ssize(visible_gpus()) < world->size() || !visible_gpus().front().name.starts_with("Emulated"))
    GTEST_SKIP() << "needs an emulated GPU for each rank";
  setenv("EMULATED_FAULT", "silent-peer", 1);
  const auto collective = nccl_collective(*world, world->rank(), std::chrono::seconds(1));
  std::vector<std::int64_t> values{1};
  EXPECT_THAT([&] { collective->sum(values); }, ::testing::ThrowsMessage<std::runtime_error>(
                                                    ::testing::HasSubstr("did not answer within 1 s")));
  unsetenv("EMULATED_FAULT");
  EXPECT_TRUE(gpu::runtime().is_sound(world->rank()));  // the stuck transfer was aborted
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

TEST_F(Ranks, RunEveryItemOnce) {
  Scheduler scheduler(world->size());
  for (const std::size_t count : {0, 1, 2, 50}) {
    std::vector<WorkItem> items(count);
    for (std::size_t i = 0; i < count; ++i) items[i] = {0, static_cast<int>(i % 7), 1};
    std::vector<std::int64_t> runs(count);
    std::size_t reported = 0;
    EXPECT_TRUE(dispatch(*world, scheduler,
                         {items, [&](std::size_t item) { ++runs[item]; }, [&](std::size_t) { ++reported; },
                          [] { return false; }}));
    world->sum(runs);
    EXPECT_THAT(runs, ::testing::Each(1));
    EXPECT_EQ(reported, world->is_root() ? count : 0);
  }
}

TEST_F(Ranks, AllLearnOfAStop) {
  Scheduler scheduler(world->size());
  const std::vector<WorkItem> items(5);
  const auto never = [](std::size_t) { ADD_FAILURE(); };
  EXPECT_FALSE(dispatch(*world, scheduler, {items, never, never, [] { return world->is_root(); }}));
}

}  // namespace
}  // namespace circuitsweep
