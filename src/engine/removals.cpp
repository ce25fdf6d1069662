#include "engine/removals.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <utility>

#include "engine/patched_pass.h"
#include "engine/removal_sizes.h"
#include "engine/shifted_run.h"

namespace circuitsweep {
namespace engine {
namespace {

constexpr std::array kRemovalMetric{Metric::Kl};

BatchOptions removal_batch(std::span<const Pair> block) {
  return {.fixed = FixedRun::of(block, Fill::Corrupted), .sharing = Sharing::CommonStarts};
}

std::int64_t shared_rows(DeviceKind device, std::span<const Pair> block) {
  return std::max<std::int64_t>(removal_tuning(device).streams, std::ssize(block));
}

// The most that a lender and `borrowers` other schedules need. A node is computed by one side or the other.
PassExtent largest_extent(const Architecture& model, std::int64_t borrowers) {
  const Graph graph = Graph::of(model);
  const PassExtent one = PassExtent::largest(model);
  // Each destination and each running total can read its own subset of each earlier layer's heads.
  const std::int64_t subsets =
      model.post_norms ? std::int64_t{graph.destinations() + Depth::count(model)} * model.layers : 0;
  return {.circuits = 1 + borrowers,
          .slots = Depth::count(model) + borrowers * graph.sources(),
          .scales = borrowers * 2 * subsets,
          .inputs = borrowers * one.inputs,
          .projections = borrowers * one.projections,
          .heads = borrowers * one.heads};
}

}  // namespace

RemovalMemory removal_memory(const Architecture& model, DeviceKind device, std::span<const Pair> block) {
  const TargetRows layout(block);
  const BatchOptions options = removal_batch(block);
  const std::int64_t rows = std::ranges::fold_left(rows_by_target(layout, options), 0, std::plus{});
  const auto pass_bytes = [&](std::int64_t borrowers) {
    return measure<PassBuffers>(at::kFloat, model, largest_extent(model, borrowers), rows);
  };
  const std::int64_t limit = tuning_for(device, model).pass_bytes;
  const std::int64_t streams = shared_rows(device, block);
  const std::int64_t pass = std::max({pass_bytes(1), std::min(limit, pass_bytes(streams / std::ssize(block))),
                                      measure<RunScratch>(at::kFloat, model, layout.rows.count)});
  const std::int64_t stream_bytes = std::int64_t{sizeof(float)} * (model.vocab + model.d_model);
  // A stream has its logits, and under bfloat16 a buffer of half their size.
  const std::int64_t readout = streams * 2 * stream_bytes;
  const std::int64_t kept = measure<Activations>(at::kFloat, model, layout.rows.count) +
                            shifted_bytes(model, layout) + std::ssize(block) * stream_bytes;
  return {.kept_bytes = static_cast<std::size_t>(kept),
          .working_bytes = static_cast<std::size_t>(pass + readout),
          .fits = pass_bytes(1) <= limit};
}

}  // namespace engine

RemovalRuns::RemovalRuns(engine::Context& context, Reference reference)
    : context_(context),
      reference_(std::move(reference)),
      batch_(engine::TokenBatch::of(context, *reference_, {.count = reference_->pairs.size()},
                                    engine::removal_batch(reference_->pairs))),
      end_rows_(context.table(batch_.packing.end_rows)),
      readout_(context, *reference_, engine::kRemovalMetric,
               engine::shared_rows(context.device().is_cpu() ? DeviceKind::Cpu : DeviceKind::Cuda,
                                   reference_->pairs)) {}

std::vector<double> RemovalRuns::measure(const Circuit& circuit, const Removals& removals) {
  const bool shifted = engine::removal_batch(reference_->pairs).fixed.shifted;
  const engine::RemovalSchedules schedules = engine::compile(context_.model(), circuit, removals, shifted);
  const auto pairs = static_cast<std::int32_t>(reference_->pairs.size());
  const at::Tensor finals = context_.blank({removals.count, pairs, context_.model().d_model});
  run_passes(schedules, finals);

  std::vector<std::int32_t> owners;
  for (int removal = 0; removal < removals.count; ++removal) owners.append_range(std::views::iota(0, pairs));
  const MetricValues values =
      engine::to_metric_values(readout_.measure(finals.flatten(0, 1), context_.table(owners)));
  const auto total = [](const auto& some) { return std::ranges::fold_left(some, 0.0, std::plus{}); };
  return {std::from_range, values.front() | std::views::chunk(pairs) | std::views::transform(total)};
}

// Fills `finals` [borrowers, pairs, d_model], with as many borrowers in each pass as there is room for.
void RemovalRuns::run_passes(const engine::RemovalSchedules& schedules, const at::Tensor& finals) {
  using namespace engine;
  const std::vector<Schedule>& borrowers = schedules.borrowers;
  for (std::int64_t next = 0; next < std::ssize(borrowers);) {
    const std::int64_t first = next;
    std::vector<const Schedule*> pass{&schedules.lender};
    for (PassExtent extent = PassExtent{}.with(schedules.lender); next < std::ssize(borrowers); ++next) {
      extent = extent.with(borrowers[next]);
      if (next > first && engine::measure<PassBuffers>(context_.operand_type(), context_.model(), extent,
                                                       batch_.tokens.rows) > context_.tuning.pass_bytes)
        break;
      pass.push_back(&borrowers[next]);
    }
    const Tensor streams = run_patched_pass(context_, batch_, pass);
    for (std::int64_t index = first; index < next; ++index)
      context_.copy(rows_of(streams[1 + index - first], end_rows_.data()), finals[index]);
  }
}

}  // namespace circuitsweep
