#include "circuitsweep/engine.h"

#include "engine/ablation.h"
#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "kernels/cpu_backend.h"
#include "kernels/one_thread.h"

namespace circuitsweep {

using kernels::OneThread;

struct Engine::State {
  engine::Context context;
};

Engine::Engine(Weights weights, int threads) {
  const at::Device device = weights.packed().bytes.device();
  auto backend =
      device.is_cuda() ? kernels::cuda_backend(device.index()) : kernels::cpu_backend({.threads = threads});
  const engine::Tuning& tuning = engine::tuning_for(device.is_cuda() ? DeviceKind::Cuda : DeviceKind::Cpu);
  state_ = std::make_unique<State>(engine::Context(std::move(weights), std::move(backend), tuning));
}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Reference Engine::run_reference(std::span<const Pair> block) {
  const OneThread serial;
  return engine::run_reference(state_->context, block);
}

HostActivations Engine::to_host(const Reference& reference) const {
  return engine::to_host(state_->context, *reference);
}

HostActivations Engine::blank_activations(std::span<const Pair> block) const {
  return engine::blank_activations(state_->context, block);
}

Reference Engine::adopt(std::span<const Pair> block, const HostActivations& filled) const {
  return engine::adopt(state_->context, block, filled);
}

MetricValues Engine::clean_metrics(const Reference& reference, std::span<const Metric> metrics) {
  const OneThread serial;
  return engine::unpatched_metrics(state_->context, *reference, reference->rows.clean, metrics);
}

MetricValues Engine::corrupted_metrics(const Reference& reference, std::span<const Metric> metrics) {
  const OneThread serial;
  return engine::unpatched_metrics(state_->context, *reference, reference->rows.corrupted, metrics);
}

std::vector<MetricValues> Engine::evaluate(const Reference& reference, std::span<const Circuit> circuits,
                                           Intervention intervention, std::span<const Metric> metrics,
                                           const Means* means) {
  const OneThread serial;
  return engine::evaluate(state_->context, *reference, circuits, intervention, metrics, means);
}

std::vector<std::int64_t> Engine::attribute(const Reference& reference, const Attribution& attribution,
                                            std::size_t population, const Means* means) {
  const OneThread serial;
  return engine::attribute(state_->context, *reference, attribution, population, means);
}

PartialMeans Engine::partial_means(const Reference& reference, const MeanBins& bins) {
  const OneThread serial;
  return engine::partial_means(state_->context, *reference, bins);
}

double Engine::product_flops() const { return state_->context.product_flops; }

}  // namespace circuitsweep
