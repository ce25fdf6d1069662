#pragma once

#include <gtest/gtest.h>

#include <functional>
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
  // Each product library, with each instruction set that this processor has. A tiny model in float32 also
  // runs
  // with limits so small that every pair is alone, a step and two rows at a time, with sparse sums.
  Cpu,
  Cuda,
};

bool have_gpu();
std::filesystem::path model_folder(std::string_view name);  // of one of kTinyFamilies or kWideModels
Weights tiny_weights(std::string_view family, Precision precision = Precision::Float32, Device device = {});

// Tuning that makes a pass as small as it can be.
engine::Tuning cramped_tuning();

// The means that `fill` needs, over the reference's pairs.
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
  // Calls `check` with a context for each arithmetic that the setting covers.
  static void for_each_context(Precision precision, const std::function<void(engine::Context&)>& check);
};

}  // namespace circuitsweep::testing
