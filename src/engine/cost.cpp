// The memory and the operations that a block will take, from the packer and the buffers that a run uses.

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <utility>

#include "engine/ablation.h"
#include "engine/attribution.h"
#include "engine/patched_pass.h"
#include "engine/readout.h"
#include "engine/token_batch.h"

namespace circuitsweep {
namespace {

using namespace engine;
using RowCounts = std::span<const std::int64_t>;  // by pair, as rows_by_pair gives them

std::int64_t total_rows(RowCounts rows) { return std::reduce(rows.begin(), rows.end()); }

double forward_flops(const Architecture& model, std::int64_t rows) {
  return 2.0 * model.layers * model.d_model *
         (qkv_width(model) + z_width(model) + hidden_width(model) + model.d_mlp) * static_cast<double>(rows);
}

std::size_t activation_bytes(const Architecture& model, std::int64_t rows) {
  return static_cast<std::size_t>(measure<Activations>(at::kFloat, model, rows));
}

// The rows of the largest batch, if batches take at most `limit` rows.
std::int64_t largest_batch(RowCounts rows, std::int64_t limit) {
  std::int64_t largest = 0;
  for (const Range batch : split_evenly(rows, limit)) largest = std::max(largest, total_rows(batch.of(rows)));
  return largest;
}

// The most that a patched pass of any circuit takes. If the block needs several batches, each of them
// computes up to `shared_start` rows again that `rows` counts only once.
std::size_t pass_bytes(const Architecture& model, const Tuning& tuning, RowCounts rows,
                       std::int64_t shared_start) {
  const auto bytes = [&](std::int64_t count) {
    return measure<PassBuffers>(at::kFloat, model, PassExtent::largest(model), count);
  };
  const std::int64_t total = total_rows(rows);
  const bool repeats = shared_start > 0 && (total > tuning.pass_rows || bytes(total) > tuning.pass_bytes);
  const std::int64_t together = bytes(largest_batch(rows, tuning.pass_rows)) * tuning.pass_circuits;
  return static_cast<std::size_t>(
      std::max(bytes(std::ranges::max(rows)),
               std::min(together, tuning.pass_bytes) + (repeats ? bytes(shared_start) : 0)));
}

// The most that a path of any length takes. The shortest paths have the most rows at once, and whole rounds
// have the most steps.
std::size_t gradient_bytes(const Architecture& model, const Tuning& tuning, RowCounts rows, Fill against) {
  std::int64_t most = 0;
  for (const int steps : {1, 2, Attribution{}.steps, 2 * kStepsInRound}) {
    const Attribution attribution{.steps = steps, .against = against};
    const std::int64_t batch = largest_batch(rows, attribution_rows(model, tuning, attribution));
    most = std::max(most, attribution_bytes(model, tuning, attribution, batch));
  }
  return static_cast<std::size_t>(most);
}

}  // namespace

double attribution_flops(const Architecture& model, const Attribution& attribution, const BlockCost& cost) {
  const double pass = is_ablation(attribution.against) ? cost.ablation_flops : cost.patching_flops;
  switch (attribution.method) {
    case Attribution::Method::Eap:
      return 2 * pass;
    case Attribution::Method::EapIg:
      return 2 * pass * attribution.steps;
    case Attribution::Method::EapIgActivations:
      // On average, a path runs half the model forward and backward.
      return pass * attribution.steps * Depth::count(model);
    case Attribution::Method::Exact:
      return pass * exact_passes(Graph::of(model), attribution);
  }
  std::unreachable();
}

BlockCost block_cost(const Architecture& model, DeviceKind device, std::span<const Pair> block) {
  const Tuning& tuning = tuning_for(device);
  const Packing packing = pack_reference(block);
  const ReferenceRows reference = ReferenceRows::of(packing);

  // Pairs seldom share a row after their first difference, so patching is counted as attribution is.
  const auto patched = rows_by_pair(block, reference, {.fixed = {.fill = Fill::Corrupted}});
  const auto lengths = rows_by_pair(block, reference, {.fixed = {.fill = Fill::Zero}});
  // A mean stands for every ablation. Under `zero`, prompts of different groups share their starts too.
  const MeanBins by_group(block, {});
  const auto ablated = rows_by_pair(
      block, reference, {.fixed = {.fill = Fill::Mean, .bins = &by_group}, .sharing = Sharing::CommonStarts});
  const std::int64_t shared_start =
      std::ranges::max(std::views::zip_transform(std::minus{}, lengths, ablated));

  // Means that are aligned at the end give the largest constant stream. Each batch computes a new stream.
  const MeanBins from_end(block, {.positional = true, .align_end = true});
  const std::size_t constant_bytes = activation_bytes(
      model, std::min(std::ssize(ConstantRows(block, &from_end).bins), tuning.pass_rows + packing.longest));

  const std::array vocabulary_metric{Metric::ProbDiff};
  return {.reference_bytes = activation_bytes(model, packing.rows()),
          .attribution_bytes = gradient_bytes(model, tuning, patched, Fill::Corrupted),
          .ablated_attribution_bytes = gradient_bytes(model, tuning, lengths, Fill::Zero) + constant_bytes,
          .patching_bytes = pass_bytes(model, tuning, patched, /*shared_start=*/0),
          .ablation_bytes = pass_bytes(model, tuning, ablated, shared_start) + constant_bytes,
          .vocabulary_bytes =
              static_cast<std::size_t>(Readout::bytes(model, std::ssize(block), vocabulary_metric)),
          .reference_flops = forward_flops(model, packing.rows()),
          .patching_flops = forward_flops(model, total_rows(patched)),
          .ablation_flops = forward_flops(model, total_rows(ablated))};
}

}  // namespace circuitsweep
