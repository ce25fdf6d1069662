#pragma once

#include <gtest/gtest.h>

#include <algorithm>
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

// In the order of Metric.
inline constexpr auto kAllMetrics = [] {
  std::array<Metric, kMetrics.size()> all{};
  std::ranges::transform(kMetrics, all.begin(), &MetricTraits::value);
  return all;
}();

enum class Setting {
  // Each product library, with each instruction set that this processor has. A tiny model in float32 also
  // runs with limits so small that every pair is alone, a step and two rows at a time, with sparse sums.
  Cpu,
  Cuda,
};

bool have_gpu();
std::filesystem::path model_folder(std::string_view name);  // of one of kTinyFamilies or kWideModels
Weights tiny_weights(std::string_view family, Precision precision = Precision::Float32, Device device = {});

// Each product library, with each instruction set that this processor has. The fastest comes first.
std::vector<kernels::CpuOptions> cpu_arithmetics(Precision precision);
std::string name_of(const kernels::CpuOptions& options);

// Tuning that makes a pass as small as it can be.
engine::Tuning cramped_tuning();

// The means that `fill` needs, over the reference's pairs.
std::optional<Means> means_for(engine::Context& context, const ReferenceRuns& reference, Fill fill,
                               MeanOptions options = {});

inline const Means* pointer_to(const std::optional<Means>& means) { return means ? &*means : nullptr; }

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
