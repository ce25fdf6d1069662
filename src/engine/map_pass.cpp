#include "engine/map_pass.h"

#include <algorithm>
#include <ranges>

#include "engine/answer_runs.h"
#include "engine/attention.h"
#include "engine/map_prompts.h"
#include "engine/readout.h"
#include "engine/sublayer.h"
#include "engine/token_batch.h"

namespace circuitsweep::engine {
namespace {

// A run, and the rows that it has for the tokens of each target's corrupted prompt.
struct BlockRun {
  Activations run;
  RowsByPrompt rows;
};

// What all the passes over one block read.
struct MapInputs {
  std::span<const Slice> slices;
  BlockRun corrupted;
  BlockRun clean;
};

// Prompts share a token's row if they agree so far in their slice, in both runs, and in what is patched.
Packing pack_prompts(const MapInputs& inputs, std::span<const PatchedPrompt> prompts) {
  std::vector<std::vector<TokenKey>> keys;
  for (const auto& [slice, target, patched, rows] : prompts) {
    std::vector<TokenKey>& tokens = keys.emplace_back();
    for (int position = 0; position < std::ssize(inputs.corrupted.rows[target]); ++position) {
      const std::int64_t patch = patched.contains(position) ? 1 + inputs.clean.rows[target][position] : 0;
      tokens.push_back({.identity = (std::int64_t{slice} << 32) + patch,
                        .base_row = inputs.corrupted.rows[target][position],
                        .computed = position >= patched.first});
    }
  }
  return Packing(keys);
}

class MapPass {
 public:
  MapPass(Context& context, const MapInputs& inputs, const MapLayer& layer,
          std::span<const PatchedPrompt> prompts)
      : context_(context),
        model_(context.model()),
        inputs_(inputs),
        layer_(layer),
        prompts_(prompts),
        packing_(pack_prompts(inputs, prompts)),
        tokens_(Tokens::of(context, packing_)),
        pass_{.tokens = tokens_, .base_qkv = inputs.corrupted.run.qkv},
        corrupted_(view(inputs.corrupted)),
        clean_(view(inputs.clean)),
        buffers_(context.workspace.lay_out<MapBuffers>(model_, tokens_.rows)) {}

  // Gives [prompts, d_model]: the stream that the logits read at each prompt's last token.
  Tensor run() {
    patch();
    const PlainBuffers& plain = buffers_.plain;
    for (const Sublayer& sublayer : sublayers(model_) | std::views::drop(layer_.start(model_).index))
      run_sublayer(context_, sublayer, pass_, plain.of(sublayer), pass_.outputs(model_, sublayer));
    Tensor finals = context_.blank({std::ssize(prompts_), model_.d_model});
    context_.copy(rows_of(plain.stream(Depth::last(model_)), context_.table(packing_.end_rows).data()),
                  finals);
    return finals;
  }

 private:
  RunView view(const BlockRun& block) const {
    const auto row = [&](int prompt, int position) { return block.rows[prompts_[prompt].target][position]; };
    return {.run = block.run, .index = context_.table(packing_.by_row(row))};
  }

  // Completes `kernel` with each row's patched columns, and runs it on the first `rows` rows.
  void patch_columns(kernels::PatchColumns kernel, const Tensor& out, int rows) {
    using Columns = kernels::PatchColumns::Columns;
    kernel.width = static_cast<int>(out.size(1));
    kernel.out = operand(out);
    const Table<Columns> patched =
        context_.table(packing_.by_row<Columns>([&](int prompt, int position) -> Columns {
          if (!prompts_[prompt].patched.contains(position)) return {};
          if (!traits(layer_.map).by_head) return {.end = kernel.width};
          const int head = inputs_.slices[prompts_[prompt].slice].head;
          return {.first = head * model_.d_head, .end = (head + 1) * model_.d_head};
        }));
    kernel.patched = patched.data();
    context_.run(kernel, {.rows = rows});
  }

  // Fills the stream at the layer's start.
  void patch() {
    const Sublayer sublayer = layer_.patched_sublayer(model_);
    const SublayerBuffers buffers = buffers_.plain.of(sublayer);
    if (layer_.map != Map::Residual) context_.copy(corrupted_.stream(sublayer.before), buffers.before);
    switch (layer_.map) {
      case Map::Residual:
        patch_columns({.changed = clean_.stream(sublayer.before), .base = corrupted_.stream(sublayer.before)},
                      buffers.before, pass_.rows());
        break;
      case Map::Attention:
      case Map::Mlp:
        patch_columns({.changed = clean_.stream(sublayer.after),
                       .base = corrupted_.stream(sublayer.after),
                       .changed_before = clean_.stream(sublayer.before),
                       .base_before = corrupted_.stream(sublayer.before)},
                      buffers.after, pass_.rows());
        break;
      case Map::Heads:
      case Map::HeadsByPosition:
        patch_z(sublayer, clean_.rows(clean_.run.z[sublayer.layer]));
        break;
      case Map::Queries:
        patch_port(sublayer, Port::Q);
        break;
      case Map::Keys:
        patch_port(sublayer, Port::K);
        break;
      case Map::Values:
        patch_port(sublayer, Port::V);
        break;
    }
  }

  void patch_z(const Sublayer& attention, const kernels::Rows& z) {
    const SublayerBuffers buffers = buffers_.plain.of(attention);
    const int rows = pass_.outputs(model_, attention);
    patch_columns({.changed = z, .base = corrupted_.rows(corrupted_.run.z[attention.layer])}, buffers.inner,
                  rows);
    add_output(context_, attention, buffers, rows);
  }

  // A head's z depends on its own inputs alone. So the port is patched in every head, and each row then takes
  // the z of its slice's head. That also leaves alone the heads which share its key or value.
  void patch_port(const Sublayer& attention, Port port) {
    SublayerBuffers buffers = buffers_.plain.of(attention);
    buffers.z = buffers_.z;
    context_.copy(clean_.rows(clean_.run.qkv[attention.layer]), buffers.qkv);
    attend(context_, attention, pass_, buffers, pass_.outputs(model_, attention), port);
    patch_z(attention, rows_of(buffers.z));
  }

  Context& context_;
  const Architecture& model_;
  const MapInputs& inputs_;
  const MapLayer& layer_;
  std::span<const PatchedPrompt> prompts_;
  Packing packing_;
  Tokens tokens_;
  Pass pass_;
  RunView corrupted_;
  RunView clean_;
  MapBuffers buffers_;
};

std::vector<MetricValues> patch_part(Context& context, const ReferenceRuns& reference,
                                     std::span<const Slice> slices, std::span<const Metric> metrics) {
  const std::vector<MapLayer> layers = map_layers(context.model(), reference.targets, slices);
  const FixedRun clean = FixedRun::of(reference.pairs, Fill::Clean);
  const Range all{.count = reference.targets.size()};
  const MapInputs inputs{
      .slices = slices,
      .corrupted = {.run = reference.activations, .rows = reference.rows.corrupted},
      .clean = {.run = clean.activations(context, reference, all), .rows = clean.rows(reference, all)}};
  Readout readout(context, reference, metrics, std::max(kReadoutRows, std::ssize(reference.pairs)));

  // The values stay on the device until the end, so that a GPU never waits.
  std::vector<std::pair<std::span<const PatchedPrompt>, Tensor>> measured;
  for (const MapLayer& layer : layers) {
    const std::vector<std::int64_t> rows(std::from_range,
                                         layer.prompts | std::views::transform(&PatchedPrompt::rows));
    for (const Range some : split_evenly(rows, rows_in_pass<MapBuffers>(context.model(), context.tuning))) {
      const std::span<const PatchedPrompt> prompts = some.of(layer.prompts);
      const std::vector<std::int32_t> targets(std::from_range,
                                              prompts | std::views::transform(&PatchedPrompt::target));
      measured.emplace_back(
          prompts, readout.measure(MapPass(context, inputs, layer, prompts).run(), context.table(targets)));
    }
  }

  std::vector results(slices.size(),
                      to_metric_values(readout.measure_unpatched(Side::Corrupted)));  // by target
  for (const auto& [prompts, on_device] : measured) {
    for (const auto [metric, values] : std::views::enumerate(to_metric_values(on_device))) {
      for (const auto [prompt, value] : std::views::zip(prompts, values))
        results[prompt.slice][metric][prompt.target] = value;
    }
  }
  for (const auto [slice, target, same_as] :
       layers | std::views::transform(&MapLayer::repeats) | std::views::join) {
    for (const auto [values, known] : std::views::zip(results[slice], results[same_as]))
      values[target] = known[target];
  }
  for (MetricValues& values : results) values = readout.by_pair(values);
  return results;
}

}  // namespace

std::vector<MetricValues> patch_slices(Context& context, const ReferenceRuns& reference,
                                       std::span<const Slice> slices, std::span<const Metric> metrics) {
  std::vector<MetricValues> results;
  for (const ReferenceRuns& part : runs_for(context, reference, metrics))
    append_pairs(results, patch_part(context, part, slices, metrics));
  return results;
}

}  // namespace circuitsweep::engine
