#include "engine/rig.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <utility>

#include "gpu/runtime.h"
#include "support/wide.h"

namespace circuitsweep::testing {
namespace {

std::string case_name(const ::testing::TestParamInfo<EveryFamily::ParamType>& test) {
  constexpr std::array kNames{"cpu", "cuda"};
  return std::string(std::get<0>(test.param)) + "_" + kNames.at(static_cast<int>(std::get<1>(test.param)));
}

// oneDNN has no bfloat16 product for processors without AVX-512.
bool can_multiply(const kernels::ProductLibrary& library, Precision precision) try {
  library.prepare({.m = 1,
                   .n = 1,
                   .k = 1,
                   .a_stride = 1,
                   .b_stride = 1,
                   .c_stride = 1,
                   .bfloat16 = precision == Precision::BFloat16});
  return true;
} catch (const std::runtime_error&) {
  if (precision == Precision::Float32) throw;
  return false;
}

}  // namespace

std::vector<kernels::CpuOptions> cpu_arithmetics(Precision precision) {
  std::vector<kernels::CpuOptions> all;
  for (const auto& library : {kernels::dnnl_library(), std::optional(kernels::aten_library())}) {
    if (!library || !can_multiply(*library, precision)) continue;
    for (const kernels::InstructionSet instructions : kernels::instruction_sets() | std::views::reverse)
      all.push_back({.instructions = instructions, .library = *library});
  }
  return all;
}

std::string name_of(const kernels::CpuOptions& options) {
  return std::format("{}, {} lanes", options.library.identity, std::to_underlying(options.instructions));
}

std::filesystem::path model_folder(std::string_view name) {
  return name.starts_with("wide") ? wide_folder(name) : tiny_folder(name);
}

engine::Tuning cramped_tuning() {
  engine::Tuning tuning = engine::kCpuTuning;
  tuning.pass_bytes = 1;
  tuning.score_rows = 2;
  tuning.dense_fraction = 2;
  tuning.mix_slots = 2;
  return tuning;
}

bool have_gpu() { return !visible_gpus().empty(); }

Weights tiny_weights(std::string_view family, Precision precision, Device device) {
  const Checkpoint checkpoint(model_folder(family));
  Weights weights(checkpoint.architecture(), precision, device);
  weights.load(checkpoint);
  return weights;
}

void EveryFamily::for_each_context(Precision precision, const std::function<void(engine::Context&)>& check) {
  if (setting() == Setting::Cuda) {
    engine::Context context(tiny_weights(family(), precision, {DeviceKind::Cuda, 0}),
                            gpu::runtime().backend(0), engine::kCudaTuning);
    check(context);
    return;
  }
  const Weights weights = tiny_weights(family(), precision);
  const std::vector<kernels::CpuOptions> arithmetics = cpu_arithmetics(precision);
  for (const kernels::CpuOptions& options : arithmetics) {
    SCOPED_TRACE(name_of(options));
    engine::Context context(weights, kernels::cpu_backend(options), engine::kCpuTuning);
    check(context);
  }
  if (precision != Precision::Float32 || std::ranges::contains(kWideModels, family())) return;
  SCOPED_TRACE("cramped");
  engine::Context context(weights, kernels::cpu_backend(arithmetics.front()), cramped_tuning());
  check(context);
}

std::optional<Means> means_for(engine::Context& context, const ReferenceRuns& reference, Fill fill,
                               MeanOptions options) {
  if (fill != Fill::Mean && fill != Fill::MeanPositional) return std::nullopt;
  options.positional = fill == Fill::MeanPositional;
  Means means(MeanBins(reference.pairs, options), context.model());
  means.add(engine::partial_means(context, reference, means.bins));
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
                                            ::testing::Values(Setting::Cpu, Setting::Cuda)),
                         case_name);
INSTANTIATE_TEST_SUITE_P(Wide, EveryFamily,
                         ::testing::Combine(::testing::ValuesIn(kWideModels),
                                            ::testing::Values(Setting::Cpu, Setting::Cuda)),
                         case_name);

}  // namespace circuitsweep::testing
