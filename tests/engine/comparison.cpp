#include "engine/comparison.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <utility>

#include "engine/attribution.h"
#include "engine/awkward_pairs.h"
#include "engine/dense_scores.h"
#include "engine/evaluation.h"
#include "engine/masked_neurons.h"
#include "engine/masked_pass.h"
#include "gpu/runtime.h"
#include "kernels/one_thread.h"
#include "support/wide.h"

namespace circuitsweep::testing {
namespace {

// The floor keeps values near 0 from being compared by their rounding errors alone.
void expect_near_in_length(std::ranges::range auto&& actual, std::span<const double> expected,
                           double tolerance) {
  constexpr double kFloor = 0.05;
  ASSERT_EQ(std::ranges::size(actual), expected.size());
  double error = 0;
  double length = 0;
  for (const auto [found, wanted] : std::views::zip(actual, expected)) {
    error = std::hypot(error, found - wanted);
    length = std::hypot(length, wanted);
  }
  EXPECT_LT(error, tolerance * (length + kFloor));
}

// Rounding the weights can flip a metric that is 0 or 1.
void expect_metric_near(const ComparedBlock& block, Metric metric, const std::vector<double>& actual,
                        const std::vector<double>& of_every_pair) {
  if (block.rounds && !traits(metric).has_gradient) return;
  SCOPED_TRACE(traits(metric).name);
  const std::vector<double> expected(std::from_range, block.pairs.of(of_every_pair));
  expect_near({actual}, {expected}, block.tolerance());
}

}  // namespace

Comparison::Comparison(std::string_view model, int turn, const Sampling& sampling)
    : dense_(model_folder(model)),
      wide_(std::ranges::contains(kWideModels, model)),
      slow_stride_(sampling.slow_stride),
      case_(turn),
      random_(turn),
      pairs_(
          awkward_pairs(dense_, turn, wide_ ? 1 : sampling.equal_pairs, wide_ ? 1 : sampling.unequal_pairs)) {
  const engine::Range all{.count = pairs_.size()};
  const auto equal = static_cast<std::size_t>(std::ranges::count_if(pairs_, &Pair::has_equal_lengths));

  // The wide models run with every arithmetic.
  const Weights weights = tiny_weights(model);
  for (const kernels::CpuOptions& options : cpu_arithmetics(Precision::Float32)) {
    add_block(name_of(options),
              contexts_.emplace_back(weights, kernels::cpu_backend(options), engine::kCpuTuning), all);
    if (!wide_) break;
  }
  add_block("equal lengths", contexts_.front(), {.count = equal});
  add_block("one unequal pair", contexts_.front(), {.first = equal, .count = 1});
  if (wide_) {
    contexts_.emplace_back(tiny_weights(model, Precision::BFloat16),
                           kernels::cpu_backend(cpu_arithmetics(Precision::BFloat16).front()),
                           engine::kCpuTuning);
  } else {
    contexts_.emplace_back(weights, kernels::cpu_backend({}), cramped_tuning());
  }
  add_block(wide_ ? "bfloat16" : "cramped", contexts_.back(), all);
  if (!have_gpu()) return;
  contexts_.emplace_back(tiny_weights(model, Precision::Float32, {DeviceKind::Cuda, 0}),
                         gpu::runtime().backend(0), engine::kCudaTuning);
  add_block("cuda", contexts_.back(), all);
}

void Comparison::add_block(std::string name, engine::Context& context, engine::Range pairs) {
  blocks_.push_back({.name = std::move(name),
                     .context = context,
                     .pairs = pairs,
                     .reference = engine::run_reference(context, pairs.of(pairs_)),
                     .rounds = context.operand_type() != at::kFloat});
}

bool Comparison::start_case() {
  with_gpu_ = case_++ % slow_stride_ == 0;
  return with_gpu_ || !wide_;
}

void Comparison::for_each_block(const std::function<void(const ComparedBlock&)>& check) const {
  for (const ComparedBlock& block : blocks_) {
    SCOPED_TRACE(block.name);
    if (with_gpu_ || block.context.device().is_cpu()) check(block);
  }
}

void Comparison::expect_values(const std::vector<DenseValues>& expected, const Compute& compute) {
  for_each_block([&](const ComparedBlock& block) {
    std::vector<std::vector<Metric>> lists{{std::from_range, kAllMetrics}};
    if (block.context.device().is_cpu())
      lists.insert(lists.end(), {{Metric::LogitDiff}, {one_of(kAllMetrics)}});
    for (const std::vector<Metric>& metrics : lists) {
      const std::vector<MetricValues> actual = compute(block, metrics);
      ASSERT_EQ(actual.size(), expected.size());
      for (const auto [index, values] : std::views::enumerate(actual)) {
        SCOPED_TRACE(std::format("result {}, with {} metrics", index, metrics.size()));
        ASSERT_EQ(values.size(), metrics.size());
        for (const auto [metric, by_pair] : std::views::zip(metrics, values))
          expect_metric_near(block, metric, by_pair, expected[index][std::to_underlying(metric)]);
      }
    }
  });
}

MeanOptions Comparison::draw_mean_options(Level level) {
  return {.over_corrupted = below(2) == 0, .align_end = below(2) == 0, .neurons = level == Level::Neuron};
}

// Means are over every pair, so a block that has only some takes those of the first block.
std::optional<Means> Comparison::means(const ComparedBlock& block, Fill fill, MeanOptions options) const {
  const ComparedBlock& whole = block.pairs.count == pairs_.size() ? block : blocks_.front();
  return means_for(whole.context, *whole.reference, fill, options);
}

void Comparison::expect_circuits_match(std::span<const Circuit> circuits, Intervention intervention) {
  if (!start_case()) return;
  const MeanOptions options = draw_mean_options(circuits.front().level());
  SCOPED_TRACE(std::format("over_corrupted {}, align_end {}", options.over_corrupted, options.align_end));
  expect_values(dense_.evaluate(pairs_, circuits, intervention, kAllMetrics, {.options = options}),
                [&](const ComparedBlock& block, std::span<const Metric> metrics) {
                  return engine::evaluate(block.context, *block.reference, circuits, intervention, metrics,
                                          pointer_to(means(block, intervention.fill, options)));
                });
}

void Comparison::expect_scores_match(const Attribution& attribution) {
  if (!start_case()) return;
  SCOPED_TRACE(std::format("method {}, {} steps, {}, against fill {}", std::to_underlying(attribution.method),
                           attribution.steps, traits(attribution.metric).name,
                           std::to_underlying(attribution.against)));
  const DenseMeans over{.population = pairs_, .options = draw_mean_options(attribution.level)};
  std::vector<std::vector<double>> by_pair;
  by_pair.reserve(pairs_.size());
  for (const Pair& pair : pairs_) by_pair.push_back(dense_scores(dense_, {&pair, 1}, attribution, over));

  for_each_block([&](const ComparedBlock& block) {
    std::vector<double> sum(by_pair.front().size());
    for (const std::vector<double>& scores : block.pairs.of(by_pair))
      std::ranges::transform(sum, scores, sum.begin(), std::plus{});
    std::vector<std::int64_t> actual;
    ASSERT_NO_THROW(actual = engine::attribute(block.context, *block.reference, attribution, /*population=*/1,
                                               pointer_to(means(block, attribution.against, over.options))))
        << "the scores should lie between " << std::ranges::min(sum) << " and " << std::ranges::max(sum);
    const auto in_units = [](std::int64_t quanta) { return static_cast<double>(quanta) * kScoreQuantum; };
    expect_near_in_length(actual | std::views::transform(in_units), sum, block.tolerance());
  });
}

void Comparison::expect_masked_run_matches(Level level, double density, Metric metric) {
  if (!start_case()) return;
  SCOPED_TRACE(std::format("density {}", density));
  const bool of_neurons = level == Level::Neuron;
  const std::vector<bool> listed = of_neurons
                                       ? random_neuron_circuit(graph(), density, random_.next()).neurons()
                                       : random_edge_circuit(graph(), density, random_.next()).edges();
  std::vector<std::uint32_t> members;
  std::vector<float> weights;
  std::vector<double> whole_mask(listed.size());
  for (std::uint32_t member = 0; member < listed.size(); ++member) {
    if (!listed[member]) continue;
    members.push_back(member);
    weights.push_back(static_cast<float>(std::clamp(2 * random_.uniform() - 0.5, 0.0, 1.0)));
    whole_mask[member] = weights.back();
  }
  const DenseMaskedRun expected = dense_.run_masked(pairs_, whole_mask, metric, level);

  for_each_block([&](const ComparedBlock& block) {
    const MaskedRun run =
        of_neurons ? engine::run_masked_neurons(block.context, *block.reference, {members, weights}, metric)
                   : engine::run_masked(block.context, *block.reference, {members, weights}, metric);
    expect_metric_near(block, metric, run.values, expected.values);
    ASSERT_EQ(run.gradients.size(), block.pairs.count);
    for (const auto [actual, whole] : std::views::zip(run.gradients, block.pairs.of(expected.gradients))) {
      const auto slope = [&](std::uint32_t member) { return traits(metric).sign * whole[member]; };
      expect_near_in_length(actual, std::vector(std::from_range, members | std::views::transform(slope)),
                            2 * block.tolerance());
    }
  });
}

void for_each_comparison(const Sampling& sampling, const std::function<void(Comparison&)>& check) {
  const kernels::OneThread as_in_an_engine;
  std::vector<std::string_view> models(std::from_range, kTinyFamilies);
  if (sampling.wide_models) models.append_range(kWideModels);
  for (const auto [index, model] : std::views::enumerate(models)) {
    const auto turn = static_cast<int>(GTEST_FLAG_GET(random_seed) * std::ssize(models) + index);
    SCOPED_TRACE(std::format("{}, turn {}", model, turn));
    Comparison comparison(model, turn, sampling);
    check(comparison);
  }
}

}  // namespace circuitsweep::testing
