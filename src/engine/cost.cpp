// The memory and the operations that a block will take, from the packer and the buffers that a run uses.

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <utility>

#include "engine/ablation.h"
#include "engine/answer_runs.h"
#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "engine/map_pass.h"
#include "engine/map_prompts.h"
#include "engine/masked_buffers.h"
#include "engine/masked_neurons.h"
#include "engine/neuron_evaluation.h"
#include "engine/patched_pass.h"
#include "engine/readout.h"
#include "engine/shifted_run.h"
#include "engine/token_batch.h"
#include "kernels/cpu_kernels.h"

namespace circuitsweep {
namespace {

using namespace engine;
using RowCounts = std::span<const std::int64_t>;  // by target, as rows_by_target gives them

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

  void add_last_tokens(int length, std::int64_t count) {
    const auto added = static_cast<double>(count);
    rows += added;
    keys += added * (length - (added - 1) / 2);
  }
};

RunSize size_of(const ReferenceRows& rows) {
  RunSize size{.rows = static_cast<double>(rows.count)};
  for (const std::int32_t position : rows.positions()) size.keys += position + 1;
  return size;
}

RunSize size_of(std::span<const Target> targets, RowCounts rows) {
  RunSize size;
  for (const auto [target, count] : std::views::zip(targets, rows))
    size.add_last_tokens(target.length(Side::Clean), count);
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

// For one row.
double unembedding_flops(const Architecture& model) { return 2.0 * model.d_model * model.vocab; }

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
std::size_t gradient_bytes(const Architecture& model, const Tuning& tuning, RowCounts rows,
                           const FixedRun& fixed) {
  std::int64_t most = 0;
  for (const int steps : {1, 2, Attribution{}.steps, 2 * kStepsInRound}) {
    for (const Level level : {Level::Edge, Level::Neuron}) {
      const Attribution attribution{.steps = steps, .against = fixed.fill, .level = level};
      const std::int64_t batch =
          largest_batch(rows, attribution_rows(model, tuning, attribution, fixed.shifted));
      most = std::max(most, attribution_bytes(model, tuning, attribution, fixed.shifted, batch));
    }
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

// The most that a plain pass takes, if its batches are cut from `rows`.
template <class Buffers>
std::size_t plain_bytes(const Architecture& model, const Tuning& tuning, std::int64_t rows,
                        std::int64_t longest) {
  // A batch can have to compute a common start again, and a single prompt can exceed the limit.
  const std::int64_t most = std::min(rows, rows_in_pass<Buffers>(model, tuning) + longest);
  return static_cast<std::size_t>(measure<Buffers>(at::kFloat, model, most));
}

// For the targets of a block, or of one of its answer_parts.
BlockCost cost_of(const Architecture& model, const Tuning& tuning, const TargetRows& block) {
  const FixedRun corrupted = FixedRun::of(block.pairs, Fill::Corrupted);
  const std::int64_t longest = std::ranges::max(block.rows.positions()) + 1;

  // Pairs seldom share a row after their first difference, so patching is counted as attribution is.
  const auto patched = rows_by_target(block, {.fixed = corrupted});
  const auto restored = rows_by_target(block, {.fixed = FixedRun::of(block.pairs, Fill::Clean)});
  const auto lengths = rows_by_target(block, {.fixed = {.fill = Fill::Zero}});
  // A mean stands for every ablation. Under `zero`, prompts of different groups share their starts too.
  const MeanBins by_group(block.pairs, {});
  const auto ablated = rows_by_target(
      block, {.fixed = {.fill = Fill::Mean, .bins = &by_group}, .sharing = Sharing::CommonStarts});
  const std::int64_t shared_start =
      std::ranges::max(std::views::zip_transform(std::minus{}, lengths, ablated));

  // Means that are aligned at the end give the largest constant stream. Each batch computes a new stream.
  const MeanBins from_end(block.pairs, {.positional = true, .align_end = true});
  const AssembledRows constants(FixedRun{.fill = Fill::MeanPositional, .bins = &from_end}.origins(
      block, {.count = block.targets.size()}));
  const std::size_t constant_bytes =
      activation_bytes(model, std::min(std::ssize(constants.origins), tuning.pass_rows + longest));
  const auto shifted = static_cast<std::size_t>(shifted_bytes(model, block));

  // A pair's branches share their prompt, which a batch that starts among them computes again.
  const bool has_branches = block.targets.size() > block.pairs.size();
  const std::int64_t repeated =
      has_branches ? std::max(std::ranges::max(patched), std::ranges::max(restored)) : 0;
  const std::size_t final_bytes = kCircuitsAtOnce * block.targets.size() * model.d_model * sizeof(float);

  const std::int64_t most_rows = std::max(total_rows(lengths), total_rows(restored));
  const std::size_t neuron_pass =
      std::max({plain_bytes<NeuronPassBuffers>(model, tuning, most_rows, longest) + constant_bytes,
                plain_bytes<MaskedNeuronBuffers>(model, tuning, total_rows(patched), longest),
                static_cast<std::size_t>(measure<NeuronScratch>(at::kFloat, model, block.rows.count))});
  const std::array vocabulary_metric{Metric::ProbDiff};
  const auto vocabulary_bytes = [&](std::int64_t rows) {
    return static_cast<std::size_t>(Readout::bytes(model, rows, vocabulary_metric));
  };
  return {.reference_bytes = activation_bytes(model, block.rows.count),
          .attribution_bytes = gradient_bytes(model, tuning, patched, corrupted) + shifted,
          .ablated_attribution_bytes =
              gradient_bytes(model, tuning, lengths, {.fill = Fill::Zero}) + constant_bytes,
          .patching_bytes = std::max(pass_bytes(model, tuning, patched, repeated),
                                     pass_bytes(model, tuning, restored, repeated)) +
                            shifted + final_bytes,
          .ablation_bytes = pass_bytes(model, tuning, ablated, shared_start) + constant_bytes + final_bytes,
          .masked_bytes = masked_bytes(model, tuning, patched) + shifted,
          .neuron_bytes =
              neuron_pass + final_bytes + static_cast<std::size_t>(measure<PartMemory>(at::kFloat, model)),
          .map_bytes = plain_bytes<MapBuffers>(model, tuning, tuning.pass_rows + longest, longest) + shifted +
                       vocabulary_bytes(kReadoutRows),
          .vocabulary_bytes = vocabulary_bytes(Readout::usual_rows(block)),
          .reference_flops = forward_flops(model, size_of(block.rows)),
          .patching_flops = pass_flops(model, size_of(block.targets, patched)),
          .ablation_flops = pass_flops(model, size_of(block.targets, ablated)),
          .vocabulary_flops =
              unembedding_flops(model) * (static_cast<double>(block.targets.size()) + kRowsPerRead)};
}

// The parts of a block run one after another.
void add_part(BlockCost& total, const BlockCost& part) {
  for (const auto bytes :
       {&BlockCost::reference_bytes, &BlockCost::attribution_bytes, &BlockCost::ablated_attribution_bytes,
        &BlockCost::patching_bytes, &BlockCost::ablation_bytes, &BlockCost::masked_bytes,
        &BlockCost::neuron_bytes, &BlockCost::map_bytes, &BlockCost::vocabulary_bytes})
    total.*bytes = std::max(total.*bytes, part.*bytes);
  for (const auto pass : {&BlockCost::patching_flops, &BlockCost::ablation_flops}) {
    (total.*pass).forward += (part.*pass).forward;
    (total.*pass).scores += (part.*pass).scores;
  }
  total.reference_flops += part.reference_flops;
  total.vocabulary_flops += part.vocabulary_flops;
}

}  // namespace

double attribution_flops(const Architecture& model, const Attribution& attribution, const BlockCost& cost) {
  const auto [forward, edge_scores] = cost.pass_flops(attribution.against);
  // Scoring neurons takes the MLPs' first products in both runs, which is about one forward pass.
  const double scores = attribution.level == Level::Neuron ? forward : edge_scores;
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

BlockCost block_cost(const Architecture& model, DeviceKind device, std::span<const Pair> block,
                     std::span<const Metric> metrics) {
  check_pairs(model, block, metrics);
  const Tuning tuning = tuning_for(device, model);
  const BlockCost prompts = cost_of(model, tuning, TargetRows(block));
  if (!continues_prompts(block, metrics)) return prompts;
  BlockCost total;
  for (const Range part : answer_parts(model, tuning, block, metrics))
    add_part(total, cost_of(model, tuning, TargetRows(part.of(block), metrics)));
  // The runs of the prompts alone are made first, and are held beside those with the answers.
  total.reference_bytes += prompts.reference_bytes;
  total.reference_flops += prompts.reference_flops;
  return total;
}

double slice_flops(const Architecture& model, std::span<const Pair> block, std::span<const Slice> slices,
                   std::span<const Metric> metrics) {
  check_pairs(model, block, metrics);
  const std::vector<Target> targets = targets_of(block, metrics);
  const bool reads_vocabulary = any_metric(metrics, &MetricTraits::needs_vocabulary);
  const int depths = Depth::last(model).index;
  double flops = 0;
  for (const MapLayer& layer : map_layers(model, targets, slices)) {
    RunSize size;
    for (const PatchedPrompt& prompt : layer.prompts)
      size.add_last_tokens(targets[prompt.target].length(Side::Corrupted), prompt.rows);
    flops += forward_flops(model, size) * (depths - layer.start(model).index) / depths;
    if (reads_vocabulary) flops += unembedding_flops(model) * static_cast<double>(layer.prompts.size());
  }
  return flops;
}

}  // namespace circuitsweep
