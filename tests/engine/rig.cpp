#include "engine/rig.h"

#include <algorithm>
#include <cmath>

namespace circuitsweep::testing {
namespace {

std::string case_name(const ::testing::TestParamInfo<EveryFamily::ParamType>& test) {
  constexpr std::array kNames{"cpu", "cramped", "batched", "cuda"};
  return std::string(std::get<0>(test.param)) + "_" + kNames.at(static_cast<int>(std::get<1>(test.param)));
}

}  // namespace

bool have_gpu() { return !visible_gpus().empty(); }

Weights tiny_weights(std::string_view family, Precision precision, Device device) {
  const Checkpoint checkpoint(tiny_folder(family));
  Weights weights(checkpoint.architecture(), precision, device);
  weights.load(checkpoint);
  return weights;
}

engine::Context tiny_context(std::string_view family, Setting setting, Precision precision) {
  if (setting == Setting::Cuda) {
    return {tiny_weights(family, precision, {DeviceKind::Cuda, 0}), kernels::cuda_backend(0),
            engine::kCudaTuning};
  }
  engine::Tuning tuning = setting == Setting::Batched ? engine::kCudaTuning : engine::kCpuTuning;
  if (setting == Setting::Cramped) {
    tuning.pass_bytes = 1;
    tuning.score_rows = 2;
    tuning.dense_share = 2;
    tuning.mix_slots = 2;
  }
  return {tiny_weights(family, precision), kernels::cpu_backend({}), tuning};
}

std::optional<Means> means_for(engine::Context& context, const ReferenceRuns& reference, Fill fill,
                               MeanOptions options) {
  if (fill != Fill::Mean && fill != Fill::MeanPositional) return std::nullopt;
  options.positional = fill == Fill::MeanPositional;
  Means means(MeanSlots(reference.pairs, options), context.model());
  means.add(engine::mean_share(context, reference, means.slots));
  return means;
}

void expect_near(const MetricValues& actual, const MetricValues& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t metric = 0; metric < expected.size(); ++metric) {
    ASSERT_EQ(actual[metric].size(), expected[metric].size());
    for (std::size_t pair = 0; pair < expected[metric].size(); ++pair) {
      const double wanted = expected[metric][pair];
      ASSERT_NEAR(actual[metric][pair], wanted, tolerance * std::max(1.0, std::abs(wanted)))
          << "metric " << metric << ", pair " << pair;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Engine, EveryFamily,
                         ::testing::Combine(::testing::ValuesIn(kTinyFamilies),
                                            ::testing::Values(Setting::Cpu, Setting::Cramped,
                                                              Setting::Batched, Setting::Cuda)),
                         case_name);

}  // namespace circuitsweep::testing
