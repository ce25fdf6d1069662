// The checks that only the emulated GPU can make, and proof that it catches the faults that it is for.

#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>
#include <numeric>

#include "engine/rig.h"
#include "gpu/runtime.h"
#include "support/wide.h"

namespace circuitsweep::testing {
namespace {

class Emulation : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!have_gpu() || !visible_gpus().front().name.starts_with("Emulated")) GTEST_SKIP() << "a real GPU";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  // Every kind of result, with the blocks and threads of all launches in one order.
  static auto results(std::string_view model, const char* order) {
    setenv("EMULATED_ORDER", order, 1);
    const Weights weights = tiny_weights(model, Precision::Float32, {DeviceKind::Cuda});
    const std::vector<Pair> pairs = random_pairs({.count = 2});
    const std::vector<Circuit> circuits{random_edge_circuit(Graph::of(weights.packed().model), 0.6, 1)};
    Engine engine(weights, 1);
    const Reference reference = engine.run_reference(pairs);
    auto all = std::tuple(
        engine.evaluate(reference, circuits, {}, kAllMetrics),
        engine.attribute(reference, {.steps = 2, .metric = Metric::Kl}, pairs.size()),
        engine.attribute(reference, {.method = Attribution::Method::Exact, .end_member = 4}, pairs.size()),
        engine.patch_slices(reference, std::array{Slice{.layer = 2}, Slice{.map = Map::Keys, .layer = 2}},
                            kAllMetrics),
        engine.attribute(reference, {.method = Attribution::Method::Eap, .level = Level::Neuron},
                         pairs.size()),
        engine.partial_means(reference, MeanBins(pairs, {})).values);
    unsetenv("EMULATED_ORDER");
    return all;
  }

  static at::Tensor row_on_gpu() {
    return kernels::blank({1, kWidth}, kernels::tensor_device({DeviceKind::Cuda}), at::kFloat);
  }
  static void copy_row(float* from, int width) {
    const at::Tensor to = row_on_gpu();
    gpu::runtime().backend(0)->run(kernels::Blend{.width = width, .out = engine::operand(to), .a = {from}},
                                   {.rows = 1});
    kernels::on_host(to);
  }

  // A failed GPU stays failed, so each fault has a process of its own.
  static void expect_failure(const std::function<void()>& action, const char* message) {
    const auto report = [&] {
      try {
        action();
      } catch (const std::exception& error) {
        static_cast<void>(std::fputs(error.what(), stderr));
      }
      std::_Exit(1);
    };
    EXPECT_DEATH(report(), message);
  }

  static constexpr int kWidth = 8;
};

TEST_F(Emulation, ThreadsInEitherOrderGiveTheSameBits) {
  for (const std::string_view model : {kWideModels[0], kWideModels[1], std::string_view("qwen3")})
    EXPECT_TRUE(results(model, "ascending") == results(model, "descending")) << model;
}

TEST_F(Emulation, CatchesARemovedBarrier) {
  expect_failure(
      [] {
        setenv("EMULATED_FAULT", "skip-barrier", 1);
        if (results("wide_gemma2", "ascending") != results("wide_gemma2", "descending"))
          throw std::runtime_error("the orders differ");
      },
      "the orders differ|not a finite number|too large");
}

TEST_F(Emulation, CatchesAHostPointerInAKernel) {
  std::vector<float> on_host(kWidth);
  expect_failure([&] { copy_row(on_host.data(), kWidth); }, "a kernel reaches the host's memory");
}

TEST_F(Emulation, CatchesAKernelOutsideItsMemory) {
  expect_failure([] { copy_row(engine::floats(row_on_gpu()), kWidth + 1); },
                 "outside an allocation, in thread 8");
}

TEST_F(Emulation, CatchesTheHostReadingTheGpu) {
  EXPECT_EXIT(std::exit(static_cast<int>(*engine::floats(row_on_gpu()))), ::testing::KilledBySignal(SIGSEGV),
              "");
}

TEST_F(Emulation, CatchesAWrongLeadingDimension) {
  const auto multiply = [](std::int64_t a_stride) {
    const at::Tensor c = row_on_gpu();
    gpu::runtime().backend(0)->multiply(
        {.m = 2, .n = 2, .k = 4, .a_stride = a_stride, .b_stride = 2, .c_stride = 2},
        {{.a = row_on_gpu().data_ptr(), .b = row_on_gpu().data_ptr(), .c = engine::floats(c)}});
    kernels::on_host(c);
  };
  multiply(4);
  expect_failure([&] { multiply(3); }, "cuBLAS: an unsupported value");
  expect_failure([&] { multiply(5); }, "a matrix reaches outside an allocation");
}

TEST(Cuda, RefusesMoreSharedMemoryThanItHasAndGoesOn) {
  if (!have_gpu()) GTEST_SKIP() << "no GPU";
  const auto launch = [] {
    gpu::runtime().backend(0)->run(kernels::Attend{}, {.rows = 1, .scratch = 100'000});
  };
  EXPECT_THAT(launch, ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("too long")));
  EXPECT_THAT([] { gpu::runtime().allocate(0, std::size_t{1} << 40); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("out of memory")));
  EXPECT_TRUE(gpu::runtime().is_sound(0));
}

TEST(Cuda, TablesArriveWholeWhenThePinnedBuffersAreReused) {
  if (!have_gpu()) GTEST_SKIP() << "no GPU";
  std::vector<std::vector<std::int32_t>> sent;
  std::vector<engine::RowTable> tables;
  for (const int count : {700'000, 3, 700'000, 2'500'000, 700'000}) {
    std::ranges::iota(sent.emplace_back(count), std::ssize(tables));
    tables.emplace_back(sent.back(), kernels::tensor_device({DeviceKind::Cuda}));
  }
  for (std::size_t i = 0; i < sent.size(); ++i) {
    const at::Tensor back = kernels::on_host(tables[i].tensor());
    EXPECT_TRUE(std::ranges::equal(sent[i], std::span(back.data_ptr<std::int32_t>(), back.numel()))) << i;
  }
}

}  // namespace
}  // namespace circuitsweep::testing
