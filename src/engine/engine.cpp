#include "circuitsweep/engine.h"

#include <ranges>

#include "engine/ablation.h"
#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "kernels/cpu_backend.h"
#include "kernels/one_thread.h"

namespace circuitsweep {
namespace {

using namespace engine;
using kernels::OneThread;

at::TensorOptions host_memory(const Context& context) {
  return at::TensorOptions().pinned_memory(context.device().is_cuda());
}

// Gives `from` itself if it is on the device of `options`, and otherwise a copy there. Only a copy to the
// host waits for the GPU.
Activations moved(const Context& context, const Activations& from, const at::TensorOptions& options) {
  if (from.stream.device() == options.device()) return from;
  Activations to = Activations::allocate(context, from.stream.size(1), options);
  to.bytes->copy_(*from.bytes, /*non_blocking=*/options.device().is_cuda());
  return to;
}

HostActivations expose(const ReferenceRows& rows, const Activations& host) {
  HostActivations exposed{.clean_rows = rows.clean,
                          .corrupted_rows = rows.corrupted,
                          .owner = std::make_shared<Activations>(host)};
  const auto add = [&](const char* name, const Tensor& array) {
    if (!array.defined()) return;
    exposed.arrays.push_back({.name = name,
                              .shape = {array.sizes().begin(), array.sizes().end()},
                              .values = {floats(array), static_cast<std::size_t>(array.numel())}});
  };
  add("stream", host.stream);
  add("qkv", host.qkv);
  add("z", host.z);
  add("head_sums", host.head_sums);
  return exposed;
}

}  // namespace

struct Engine::State {
  Context context;
};

Engine::Engine(Weights weights, int threads) {
  const at::Device device = weights.packed().bytes.device();
  auto backend =
      device.is_cuda() ? kernels::cuda_backend(device.index()) : kernels::cpu_backend({.threads = threads});
  const Tuning& tuning = tuning_for(device.is_cuda() ? DeviceKind::Cuda : DeviceKind::Cpu);
  state_ = std::make_unique<State>(Context(std::move(weights), std::move(backend), tuning));
}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Reference Engine::run_reference(std::span<const Pair> block) {
  const OneThread serial;
  return engine::run_reference(state_->context, block);
}

HostActivations Engine::to_host(const Reference& reference) const {
  const Context& context = state_->context;
  return expose(reference->rows, moved(context, reference->activations, host_memory(context)));
}

HostActivations Engine::blank_activations(std::span<const Pair> block) const {
  const Context& context = state_->context;
  check_pairs(context.model(), block);
  const Packing packing = pack_reference(block);
  return expose(ReferenceRows::of(packing),
                Activations::allocate(context, packing.rows(), host_memory(context)));
}

Reference Engine::adopt(std::span<const Pair> block, const HostActivations& filled) const {
  const auto& host = *static_cast<const Activations*>(filled.owner.get());
  return std::make_shared<ReferenceRuns>(
      ReferenceRuns{.pairs = {std::from_range, block},
                    .rows = {.clean = filled.clean_rows, .corrupted = filled.corrupted_rows},
                    .activations = moved(state_->context, host, at::device(state_->context.device()))});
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
