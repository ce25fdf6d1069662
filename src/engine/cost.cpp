// The memory and the operations that a block will take, from the packer and the buffers that a run uses.

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <utility>

#include "engine/ablation.h"
#include "engine/attribution.h"
#include "engine/masked_buffers.h"
#include "engine/patched_pass.h"
#include "engine/readout.h"
#include "engine/token_batch.h"
#include "kernels/cpu_kernels.h"

namespace circuitsweep {
namespace {

using namespace engine;
using RowCounts = std::span<const std::int64_t>;  // by pair, as rows_by_pair gives them

std::int64_t total_rows(RowCounts rows) { return std::reduce(rows.begin(), rows.end()); }

// Reading a matrix from memory takes as long as multiplying this many rows by it.
constexpr double kRowsPerRead = 16;
// Attention runs at about half the rate of a matrix product.
constexpr double kAttentionSlowdown = 2;
// Setting up a layer's kernels and products takes as long as this many operations.
constexpr double kLayerOverhead = 4e6;

// The tokens that a run computes.
struct RunSize {
  double rows = 0;
  double keys = 0;  // that those rows attend to, in all
};

RunSize size_of(const Packing& packing) {
  RunSize size{.rows = static_cast<double>(packing.rows())};
  for (const kernels::RowPrompt& row : packing.prompts) size.keys += row.position + 1;
  return size;
}

// A pair's rows are its last tokens.
RunSize size_of(std::span<const Pair> block, RowCounts rows) {
  RunSize size;
  for (const auto [pair, count] : std::views::zip(block, rows)) {
    const auto own = static_cast<double>(count);
    size.rows += own;
    size.keys += own * (static_cast<double>(pair.clean.size()) - (own - 1) / 2);
  }
  return size;
}

double forward_flops(const Architecture& model, RunSize size) {
  const double row =
      2.0 * model.d_model * (qkv_width(model) + z_width(model) + hidden_width(model) + model.d_mlp);
  double flops = 0;
  for (const AttentionLayer& layer : model.attention) {
    const double keys = layer.window > 0 ? std::min(size.keys, size.rows * layer.window) : size.keys;
    flops +=
        row * (size.rows + kRowsPerRead) + kAttentionSlowdown * 4 * z_width(model) * keys + kLayerOverhead;
  }
  return flops;
}

BlockCost::Pass pass_flops(const Architecture& model, RunSize size) {
  // Each edge is a dot product, after every head's z, q, k and v are expanded to the width of the stream.
  const double vectors = static_cast<double>(Graph::of(model).edges()) + 4.0 * model.layers * z_width(model);
  return {.forward = forward_flops(model, size), .scores = 2 * model.d_model * vectors * size.rows};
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

// A sparse mask has more rows in a pass than a dense one, within the same limit.
std::size_t masked_bytes(const Architecture& model, const Tuning& tuning, RowCounts rows) {
  const MaskExtent extent = MaskExtent::largest(model);
  const auto bytes = [&](std::int64_t count) {
    return measure<MaskedBuffers>(at::kFloat, model, extent, count);
  };
  const std::int64_t pass =
      std::max(bytes(std::ranges::max(rows)), std::min(bytes(total_rows(rows)), tuning.pass_bytes));
  // The mask is held in two orders. A pair's gradient is first a matrix like it, and then a list of edges.
  const std::int64_t matrix = extent.slots * extent.inputs;
  const auto edges = static_cast<std::int64_t>(Graph::of(model).edges());
  const std::int64_t floats = 2 * matrix + std::ssize(rows) * (matrix + edges);
  return static_cast<std::size_t>(pass + floats * std::int64_t{sizeof(float)});
}

}  // namespace

double attribution_flops(const Architecture& model, const Attribution& attribution, const BlockCost& cost) {
  const auto [forward, scores] = cost.pass_flops(attribution.against);
  const double readout = cost.readout_flops(attribution.metric);
  const double step = 2 * (forward + readout);  // there and back
  switch (attribution.method) {
    case Attribution::Method::Eap:
    case Attribution::Method::Relp:
    case Attribution::Method::Gim:
      return step + scores;
    case Attribution::Method::EapIg:
      return step * attribution.steps + scores;
    case Attribution::Method::EapIgActivations:
      // On average, a path runs half the model, and half the gradients are expanded for it.
      return ((forward + 2 * readout) * attribution.steps + scores / 4) * Depth::count(model);
    case Attribution::Method::Exact: {
      const ExactRuns runs = exact_runs(Graph::of(model), attribution);
      return forward * runs.passes + readout * static_cast<double>(runs.count);
    }
  }
  std::unreachable();
}

double core_flops() {
  switch (kernels::instruction_sets().back()) {
    case kernels::InstructionSet::Baseline:
      return 25e9;
    case kernels::InstructionSet::Avx2:
      return 65e9;
    case kernels::InstructionSet::Avx512:
      return 130e9;
  }
  std::unreachable();
}

BlockCost block_cost(const Architecture& model, DeviceKind device, std::span<const Pair> block) {
  check_pairs(model, block);
  const Tuning tuning = tuning_for(device, model);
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
          .masked_bytes = masked_bytes(model, tuning, patched),
          .vocabulary_bytes =
              static_cast<std::size_t>(Readout::bytes(model, std::ssize(block), vocabulary_metric)),
          .reference_flops = forward_flops(model, size_of(packing)),
          .patching_flops = pass_flops(model, size_of(block, patched)),
          .ablation_flops = pass_flops(model, size_of(block, ablated)),
          .vocabulary_flops =
              2.0 * model.d_model * model.vocab * (static_cast<double>(block.size()) + kRowsPerRead)};
}

}  // namespace circuitsweep
