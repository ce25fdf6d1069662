#include "circuitsweep/engine.h"

#include <ranges>

#include "circuitsweep/error.h"
#include "engine/ablation.h"
#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "engine/map_pass.h"
#include "engine/masked_neurons.h"
#include "engine/masked_pass.h"
#include "engine/removals.h"
#include "gpu/runtime.h"
#include "kernels/cpu_backend.h"
#include "kernels/one_thread.h"

namespace circuitsweep {
namespace {

using namespace engine;
using kernels::OneThread;

// Gives `from` itself if it is on `device`, and otherwise a copy there.
Activations moved(const Context& context, const Activations& from, at::Device device) {
  if (from.stream.device() == device) return from;
  const std::int64_t rows = from.stream.size(1);
  const std::int64_t size = measure<Activations>(at::kFloat, context.model(), rows);
  Activations to = Activations::allocate(context, rows, device);
  kernels::transfer(from.bytes->narrow(0, 0, size), to.bytes->narrow(0, 0, size));
  return to;
}

template <class Value>
ActivationArrays<Value> expose(const ReferenceRows& rows, const Activations& host) {
  ActivationArrays<Value> exposed{.clean_rows = rows.clean, .corrupted_rows = rows.corrupted, .owner = host};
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

const ReferenceRuns& checked(const Context& context, const Reference& reference) {
  if (reference == nullptr || !reference->weights.is_same(context.weights().bytes))
    throw InputError("the reference runs were not made with this engine's weights");
  return *reference;
}

const Means* checked(const Context& context, const Means* means) {
  if (means != nullptr &&
      means->values.size() != means->bins.size() * mean_width(context.model(), means->bins.options()))
    throw InputError("the means are of another model");
  return means;
}

bool has_shape(const Activations& run, const Architecture& model, std::int64_t rows) {
  return run.stream.sizes().equals({Depth::count(model), rows, model.d_model}) &&
         run.qkv.size(2) == qkv_width(model) && run.z.size(2) == z_width(model) &&
         run.head_sums.defined() == model.post_norms;
}

}  // namespace

struct Engine::State {
  Context context;
};

Engine::Engine(Weights weights, int threads) {
  const at::Device device = weights.packed().bytes.device();
  auto backend =
      device.is_cpu() ? kernels::cpu_backend({.threads = threads}) : gpu::runtime().backend(device.index());
  const Tuning tuning =
      tuning_for(device.is_cpu() ? DeviceKind::Cpu : DeviceKind::Cuda, weights.packed().model);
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
  const ReferenceRuns& runs = checked(context, reference);
  return expose<const float>(runs.rows, moved(context, runs.activations, at::kCPU));
}

BlankActivations Engine::blank_activations(std::span<const Pair> block) const {
  const Context& context = state_->context;
  check_pairs(context.model(), block);
  const TargetRows layout(block);
  return expose<float>(layout.rows, Activations::allocate(context, layout.rows.count, at::kCPU));
}

Reference Engine::adopt(std::span<const Pair> block, const BlankActivations& filled) const {
  const Context& context = state_->context;
  check_pairs(context.model(), block);
  TargetRows layout(block);
  const ReferenceRows& rows = layout.rows;
  const auto* host = std::any_cast<Activations>(&filled.owner);
  if (host == nullptr || !has_shape(*host, context.model(), rows.count) || filled.clean_rows != rows.clean ||
      filled.corrupted_rows != rows.corrupted)
    throw InputError("the activations did not come from blank_activations for this model and block");
  return std::make_shared<ReferenceRuns>(std::move(layout), moved(context, *host, context.device()),
                                         context.weights().bytes);
}

MetricValues Engine::clean_metrics(const Reference& reference, std::span<const Metric> metrics) {
  const OneThread serial;
  const ReferenceRuns& runs = checked(state_->context, reference);
  return engine::unpatched_metrics(state_->context, runs, Side::Clean, metrics);
}

MetricValues Engine::corrupted_metrics(const Reference& reference, std::span<const Metric> metrics) {
  const OneThread serial;
  const ReferenceRuns& runs = checked(state_->context, reference);
  return engine::unpatched_metrics(state_->context, runs, Side::Corrupted, metrics);
}

std::vector<MetricValues> Engine::evaluate(const Reference& reference, std::span<const Circuit> circuits,
                                           Intervention intervention, std::span<const Metric> metrics,
                                           const Means* means) {
  const OneThread serial;
  Context& context = state_->context;
  return engine::evaluate(context, checked(context, reference), circuits, intervention, metrics,
                          checked(context, means));
}

std::vector<MetricValues> Engine::patch_slices(const Reference& reference, std::span<const Slice> slices,
                                               std::span<const Metric> metrics) {
  const OneThread serial;
  return engine::patch_slices(state_->context, checked(state_->context, reference), slices, metrics);
}

std::vector<std::int64_t> Engine::attribute(const Reference& reference, const Attribution& attribution,
                                            std::size_t population, const Means* means) {
  const OneThread serial;
  Context& context = state_->context;
  if (population == 0) throw InputError("scores are a mean over at least one pair");
  return engine::attribute(context, checked(context, reference), attribution, population,
                           checked(context, means));
}

MaskedRun Engine::run_masked(const Reference& reference, const Mask& mask, Metric metric) {
  const OneThread serial;
  return engine::run_masked(state_->context, checked(state_->context, reference), mask, metric);
}

MaskedRun Engine::run_masked_neurons(const Reference& reference, const NeuronMask& mask, Metric metric) {
  const OneThread serial;
  return engine::run_masked_neurons(state_->context, checked(state_->context, reference), mask, metric);
}

PartialMeans Engine::partial_means(const Reference& reference, const MeanBins& bins) {
  const OneThread serial;
  return engine::partial_means(state_->context, checked(state_->context, reference), bins);
}

RemovalBlock Engine::prepare_removals(const Reference& reference) {
  const OneThread serial;
  checked(state_->context, reference);
  return std::make_shared<RemovalRuns>(state_->context, reference);
}

std::vector<double> Engine::measure_removals(const RemovalBlock& block, const Circuit& circuit,
                                             const Removals& removals) {
  const OneThread serial;
  if (block == nullptr || !block->belongs_to(state_->context))
    throw InputError("the block was not prepared by this engine");
  return block->measure(circuit, removals);
}

double Engine::product_flops() const { return state_->context.product_flops; }

}  // namespace circuitsweep
