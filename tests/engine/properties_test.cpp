// What the sweep relies on: equal bits however the work is divided, and faults that surface.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "circuitsweep/error.h"
#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "engine/patched_pass.h"
#include "engine/rig.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

using ::testing::HasSubstr;

std::vector<Circuit> some_circuits(const Architecture& model, int count) {
  std::vector<Circuit> circuits;
  circuits.reserve(count);
  for (int i = 0; i < count; ++i)
    circuits.push_back(random_edge_circuit(Graph::of(model), 0.6 + 0.01 * i, i));
  return circuits;
}

class OnDevice : public ::testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override {
    if (GetParam() == DeviceKind::Cuda && !have_gpu()) GTEST_SKIP() << "no GPU";
    weights_ = tiny_weights("gemma2", Precision::Float32, {GetParam()});
    model = weights_->packed().model;
  }
  Engine engine(int threads) const { return {weights_.value(), threads}; }

  Architecture model;
  std::size_t count = GetParam() == DeviceKind::Cpu ? 100 : 5;  // the emulated GPU is slow
  std::vector<Pair> pairs = random_pairs({.count = count, .seed = 7, .max_length = 30});

 private:
  std::optional<Weights> weights_;
};

TEST_P(OnDevice, BitsDependOnNeitherThreadsNorEarlierWork) {
  const std::array slices{Slice{.layer = 1, .position = -2}, Slice{.map = Map::Heads, .layer = 1}};
  const std::array neurons{random_neuron_circuit(Graph::of(model), 0.2, 1)};
  const auto results = [&](Engine&& engine) {
    const Reference reference = engine.run_reference(pairs);
    return std::tuple(engine.evaluate(reference, some_circuits(model, 3), {Fill::Zero}, kAllMetrics),
                      engine.attribute(reference, {.metric = Metric::Kl}, pairs.size()),
                      engine.patch_slices(reference, slices, kAllMetrics),
                      engine.evaluate(reference, neurons, {}, kAllMetrics),
                      engine.attribute(reference, {.steps = 2, .level = Level::Neuron}, pairs.size()),
                      engine.partial_means(reference, MeanBins(pairs, {.positional = true})).values);
  };
  Engine used = engine(3);
  used.attribute(used.run_reference(random_pairs({.count = count + count / 5, .seed = 8, .max_length = 40})),
                 {}, 1);
  EXPECT_EQ(results(engine(1)), results(std::move(used)));
}

TEST_P(OnDevice, EmptyAndFullCircuitsGiveTheReferenceBits) {
  Engine one = engine(2);
  const Reference reference = one.run_reference(pairs);
  const std::vector<Circuit> ends{Circuit::empty(Graph::of(model)), Circuit::full(Graph::of(model))};
  const MetricValues clean = one.clean_metrics(reference, kAllMetrics);
  const MetricValues corrupted = one.corrupted_metrics(reference, kAllMetrics);
  EXPECT_THAT(one.evaluate(reference, ends, {}, kAllMetrics), ::testing::ElementsAre(corrupted, clean));
  EXPECT_THAT(one.evaluate(reference, ends, {Fill::Clean, true}, kAllMetrics),
              ::testing::ElementsAre(corrupted, clean));
  EXPECT_THAT(one.evaluate(reference, ends, {Fill::Corrupted, true}, kAllMetrics),
              ::testing::ElementsAre(clean, corrupted));
  EXPECT_THAT(clean[2], ::testing::Each(0.0));  // kl
}

TEST_P(OnDevice, AReferenceSurvivesTheCache) {
  Engine writer = engine(1);
  Engine reader = engine(1);
  const Reference reference = writer.run_reference(pairs);
  const HostActivations stored = writer.to_host(reference);
  const BlankActivations blank = reader.blank_activations(pairs);
  ASSERT_EQ(stored.arrays.size(), 4);
  for (std::size_t i = 0; i < stored.arrays.size(); ++i) {
    ASSERT_EQ(stored.arrays[i].shape, blank.arrays.at(i).shape);
    std::ranges::copy(stored.arrays[i].values, blank.arrays[i].values.begin());
  }
  const std::vector<Circuit> circuits = some_circuits(model, 2);
  EXPECT_EQ(reader.evaluate(reader.adopt(pairs, blank), circuits, {}, kAllMetrics),
            writer.evaluate(reference, circuits, {}, kAllMetrics));
}

TEST_P(OnDevice, ANanReachesEveryMetricAndFailsEverySum) {
  Engine one = engine(1);
  const BlankActivations damaged = one.blank_activations(pairs);
  for (const BlankActivations::Array& array : damaged.arrays)
    std::ranges::fill(array.values, std::numeric_limits<float>::quiet_NaN());
  const HostActivations sound = one.to_host(one.run_reference(pairs));
  std::ranges::copy(sound.arrays.front().values, damaged.arrays.front().values.begin());  // the stream
  const Reference reference = one.adopt(pairs, damaged);
  const auto values = one.evaluate(reference, some_circuits(model, 1), {}, kAllMetrics);
  for (const std::vector<double>& metric : values.front())
    EXPECT_THAT(metric, ::testing::Each(::testing::IsNan()));
  EXPECT_THROW(one.attribute(reference, {}, pairs.size()), NumericError);
  EXPECT_THROW(one.partial_means(reference, MeanBins(pairs, {})), NumericError);
}

INSTANTIATE_TEST_SUITE_P(Engine, OnDevice, ::testing::Values(DeviceKind::Cpu, DeviceKind::Cuda),
                         [](const auto& test) { return test.param == DeviceKind::Cpu ? "cpu" : "cuda"; });

TEST(Engine, ACellsBitsDoNotDependOnItsCompanions) {
  const Weights weights = tiny_weights("llama");
  Engine engine(weights, 2);
  const Reference reference = engine.run_reference(random_pairs({.count = 20}));
  const std::vector<Circuit> circuits = some_circuits(weights.packed().model, 35);
  const auto together = engine.evaluate(reference, circuits, {}, kAllMetrics);
  for (const std::size_t i : {0, 17, 34}) {
    EXPECT_EQ(engine.evaluate(reference, {&circuits[i], 1}, {}, {&kAllMetrics[1], 1})[0][0], together[i][1]);
  }
}

// Memory decides how many rows a pass takes, so circuits of different sizes cut a block differently.
TEST(Engine, ACircuitsBatchesDoNotDependOnOtherCircuits) {
  const Weights weights = tiny_weights("llama");
  const Architecture& model = weights.packed().model;
  std::vector<Circuit> circuits;
  for (const double density : {0.9, 0.1, 0.5, 0.2})
    circuits.push_back(random_edge_circuit(Graph::of(model), density, 1));
  engine::Context roomy(weights, kernels::cpu_backend({}), engine::kCpuTuning);
  const auto reference = engine::run_reference(roomy, random_pairs({.count = 40}));
  const auto expected = engine::evaluate(roomy, *reference, circuits, {}, kAllMetrics, nullptr);

  engine::Tuning tuning = engine::kCpuTuning;
  for (const int rows : {10, 30, 60}) {
    tuning.pass_bytes =
        engine::measure<engine::PassBuffers>(at::kFloat, model, engine::PassExtent::largest(model), rows);
    engine::Context tight(weights, kernels::cpu_backend({}), tuning);
    const auto together = engine::evaluate(tight, *reference, circuits, {}, kAllMetrics, nullptr);
    for (std::size_t i = 0; i < circuits.size(); ++i) {
      expect_near(together[i], expected[i], 1e-4);
      EXPECT_EQ(engine::evaluate(tight, *reference, {&circuits[i], 1}, {}, kAllMetrics, nullptr)[0],
                together[i]);
    }
  }
}

TEST(Engine, TheEstimateCountsEveryGroupsConstantStream) {
  const Architecture model = tiny_weights("llama").packed().model;
  std::vector<Pair> pairs = random_pairs({.count = 30});
  for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i].group = std::to_string(i);
  const Means means(MeanBins(pairs, {.positional = true}), model);
  const std::int64_t rows =
      std::ssize(engine::AssembledRows(engine::FixedRun::of(pairs, Fill::MeanPositional, &means)
                                           .origins(engine::TargetRows(pairs), {.count = pairs.size()}))
                     .origins);
  EXPECT_GE(
      block_cost(model, DeviceKind::Cpu, pairs).ablation_bytes,
      engine::measure<engine::Activations>(at::kFloat, model, rows) +
          engine::measure<engine::PassBuffers>(at::kFloat, model, engine::PassExtent::largest(model), rows));
}

TEST(Engine, BlocksSumToTheWhole) {
  const Weights weights = tiny_weights("gpt2");
  const Architecture& model = weights.packed().model;
  Engine engine(weights, 2);
  const std::vector<Pair> pairs = random_pairs({.count = 300, .seed = 9});
  const auto blocks = split_into_blocks(model, DeviceKind::Cpu, pairs);
  ASSERT_GT(blocks.size(), 2);

  std::vector<std::size_t> seen;
  std::vector<std::int64_t> scores(Graph::of(model).entries());
  Means means(MeanBins(pairs, {.positional = true}), model);
  for (const std::vector<std::size_t>& indices : blocks) {
    std::vector<Pair> block;
    block.reserve(indices.size());
    for (const std::size_t i : indices) block.push_back(pairs.at(seen.emplace_back(i)));
    const Reference reference = engine.run_reference(block);
    std::ranges::transform(scores, engine.attribute(reference, {}, pairs.size()), scores.begin(),
                           std::plus{});
    means.add(engine.partial_means(reference, means.bins));
  }
  std::vector<std::size_t> all(pairs.size());
  std::ranges::iota(all, 0);
  EXPECT_THAT(seen, ::testing::WhenSorted(all));

  const Reference whole = engine.run_reference(pairs);
  const auto in_units = [](const std::vector<std::int64_t>& steps, double step) {
    MetricValues values(1);
    for (const std::int64_t count : steps) values[0].push_back(static_cast<double>(count) * step);
    return values;
  };
  expect_near(in_units(scores, kScoreQuantum),
              in_units(engine.attribute(whole, {}, pairs.size()), kScoreQuantum), 1e-5);
  expect_near(in_units(means.values, kMeanQuantum),
              in_units(engine.partial_means(whole, means.bins).values, kMeanQuantum), 1e-4);
}

TEST(Engine, RefusesPairsThatItCannotRun) {
  Engine engine(tiny_weights("gpt2"), 1);
  const auto error = [&](const Pair& pair) {
    return input_error([&] { engine.clean_metrics(engine.run_reference({&pair, 1}), kAllMetrics); });
  };
  EXPECT_THAT(error({{1, 2}, {}, {3}, {4}}), HasSubstr("2 and 0 tokens"));
  EXPECT_THAT(error({{1, 2}, {1, kTinyVocab}, {3}, {4}}), HasSubstr("vocabulary"));
  EXPECT_THAT(error({{1, 2}, {1, 3}, {3}, {}}), HasSubstr("incorrect answer"));
}

// Counts the calls that would be launches on a GPU.
class CountingBackend final : public kernels::Backend {
 public:
  explicit CountingBackend(int& calls) : calls_(calls) {}
  void run(const kernels::Kernel& kernel, const kernels::Grid& grid) override {
    ++calls_;
    inner_->run(kernel, grid);
  }
  void multiply(const kernels::ProductShape& shape, const std::vector<kernels::Product>& products) override {
    ++calls_;
    inner_->multiply(shape, products);
  }

 private:
  int& calls_;
  std::unique_ptr<kernels::Backend> inner_ = kernels::cpu_backend({});
};

TEST(BatchedSchedule, LaunchesInALayerDoNotGrowWithCircuits) {
  int calls = 0;
  engine::Tuning tuning = engine::kCudaTuning;
  tuning.dense_fraction = 2;  // a real circuit dense enough for a product of its own fills a batch
  engine::Context context(tiny_weights("llama"), std::make_unique<CountingBackend>(calls), tuning);
  const Reference reference = engine::run_reference(context, random_pairs({}));
  constexpr int kInLayer = 15;    // 4 mixes, 6 products, 5 other kernels
  constexpr int kForCircuit = 4;  // its logits and metric
  for (const int count : {1, 30}) {
    calls = 0;
    engine::evaluate(context, *reference, some_circuits(context.model(), count), {}, {kAllMetrics.data(), 1},
                     nullptr);
    EXPECT_LE(calls, 2 + context.model().layers * kInLayer + count * kForCircuit);
  }
}

TEST(Packing, PromptsShareTheirCommonStart) {
  const std::vector<Pair> pairs{{{1, 2, 3, 4}, {1, 2, 5, 4}}, {{1, 2, 3}, {1, 6, 3}}};
  const engine::Packing packing = engine::pack_reference(engine::TargetRows(pairs).targets);
  EXPECT_EQ(packing.rows(), 8);
  EXPECT_EQ(packing.last_rows, 4);
  EXPECT_EQ(packing.rows_of(0)[2], packing.end_rows[1]);
}

}  // namespace
}  // namespace circuitsweep::testing
