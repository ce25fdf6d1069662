#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "circuitsweep/engine.h"
#include "engine/ablation.h"
#include "kernels/cpu_backend.h"
#include "support/tiny.h"

namespace circuitsweep::testing {

inline constexpr std::array kAllMetrics{Metric::LogitDiff, Metric::ProbDiff, Metric::Kl, Metric::Accuracy};

enum class Setting {
  Cpu,
  Cramped,  // limits so small that every pair runs alone, a step and two rows at a time, with sparse sums
  Batched,  // the GPU's schedule, on the CPU
  Cuda,
};

bool have_gpu();
Weights tiny_weights(std::string_view family, Precision precision = Precision::Float32, Device device = {});
engine::Context tiny_context(std::string_view family, Setting setting,
                             Precision precision = Precision::Float32);

// The means that `fill` needs, over a reference's own pairs.
std::optional<Means> means_for(engine::Context& context, const ReferenceRuns& reference, Fill fill,
                               MeanOptions options = {});

// Within tolerance · max(1, |expected|).
void expect_near(const MetricValues& actual, const MetricValues& expected, double tolerance);

class EveryFamily : public ::testing::TestWithParam<std::tuple<std::string_view, Setting>> {
 protected:
  void SetUp() override {
    if (setting() == Setting::Cuda && !have_gpu()) GTEST_SKIP() << "no GPU";
  }
  static std::string_view family() { return std::get<0>(GetParam()); }
  static Setting setting() { return std::get<1>(GetParam()); }
};

}  // namespace circuitsweep::testing
