#include "engine/ablation.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "engine/attention.h"
#include "engine/neuron_mlp.h"
#include "engine/quantize.h"
#include "engine/sublayer.h"

namespace circuitsweep::engine {
namespace {

// Where a sublayer's values start in a bin of the means. The token embedding comes first (mean_width).
std::size_t mean_column(const Architecture& model, const Sublayer& sublayer) {
  const std::size_t z_column =
      model.d_model + static_cast<std::size_t>(sublayer.layer) * (z_width(model) + model.d_model);
  return sublayer.kind == Sublayer::Kind::Attention ? z_column : z_column + z_width(model);
}

// The neurons follow all the other values.
std::size_t neuron_column(const Architecture& model, int layer) {
  return mean_width(model) + Graph::of(model).neuron(layer, 0);
}

// [bins, offsets]: each bin's values at the offsets from `column` on, or zeros.
Tensor constants_at(const Context& context, std::span<const std::int32_t> bins, const Means* means,
                    std::size_t column, const auto& offsets) {
  std::vector<float> values(bins.size() * offsets.size());
  if (means != nullptr) {
    const std::size_t width = mean_width(context.model(), means->bins.options());
    auto next = values.begin();
    for (const std::int32_t bin : bins) {
      for (const std::int32_t offset : offsets)
        *next++ = static_cast<float>(static_cast<double>(means->values[bin * width + column + offset]) *
                                     kMeanQuantum);
    }
  }
  return context.table(values).tensor().view({std::ssize(bins), -1});
}

Tensor constants_of(const Context& context, std::span<const std::int32_t> bins, const Means* means,
                    std::size_t column, int width) {
  return constants_at(context, bins, means, column, std::views::iota(0, width));
}

// [1, z_width]: the heads' z under `zero`. A head writes its value bias wherever it attends, so that constant
// stays. The bias includes the input norm's bias, which is folded into it.
Tensor value_biases(const Context& context, const Sublayer& attention) {
  const Architecture& model = context.model();
  const Tensor biases = on_host(context.weights(attention).in_bias).view({-1, 1, model.d_head});
  Tensor z = context.blank({1, z_width(model)});
  kernels::transfer(biases.narrow(0, model.heads + model.kv_heads, model.kv_heads)
                        .expand({-1, model.heads / model.kv_heads, -1})
                        .reshape({1, -1}),
                    z);
  return z;
}

// Averages the rows of a block's matrices over each bin of the means.
class BinAverager {
 public:
  BinAverager(Context& context, const ReferenceRuns& reference, const MeanBins& bins)
      : context_(context), bins_(bins), width_(mean_width(context.model(), bins.options())) {
    const Side side = bins.averaged_side();
    std::map<std::int32_t, std::vector<std::int32_t>> rows_by_bin;
    tokens_.resize(reference.activations.stream.size(1));
    for (std::size_t i = 0; i < reference.pairs.size(); ++i) {
      const Pair& pair = reference.pairs[i];
      for (int position = 0; position < std::ssize(pair.prompt(side)); ++position) {
        const std::int32_t row = reference.rows.of(side)[i][position];
        rows_by_bin[bins.bin(pair, position, side)].push_back(row);
        tokens_[row] = pair.prompt(side)[position];
      }
    }
    std::vector<std::int32_t> starts{0};
    std::vector<std::int32_t> members;
    for (const auto& [bin, list] : rows_by_bin) {
      partial.bins.push_back(bin);
      members.insert(members.end(), list.begin(), list.end());
      starts.push_back(static_cast<std::int32_t>(members.size()));
    }
    starts_ = context.table(starts);
    members_ = context.table(members);
    partial.values.resize(partial.bins.size() * width_);
  }

  const std::vector<Token>& tokens() const { return tokens_; }  // by row

  void average(const Tensor& matrix, std::size_t column) {
    const std::int64_t width = matrix.size(1);
    const Tensor sums = context_.blank({std::ssize(partial.bins), width});
    context_.run(kernels::SumListed{.width = static_cast<int>(width),
                                    .in = rows_of(matrix),
                                    .out = rows_of(sums),
                                    .starts = starts_.data(),
                                    .members = members_.data()},
                 {.rows = sums.size(0), .width = width});
    const Tensor host = on_host(sums);
    const float* next = floats(host);
    for (std::size_t i = 0; i < partial.bins.size(); ++i) {
      const auto count = static_cast<double>(bins_.tokens(partial.bins[i]));
      for (std::int64_t& value : std::span(partial.values).subspan(i * width_ + column, width)) {
        value = quantize(*next++ / count, kMeanQuantum, "a mean activation");
      }
    }
  }

  PartialMeans partial;

 private:
  Context& context_;
  const MeanBins& bins_;
  std::size_t width_;  // of a bin
  std::vector<Token> tokens_;
  RowTable starts_;
  RowTable members_;
};

void average_neurons(Context& context, const Activations& run, BinAverager& averager) {
  const Architecture& model = context.model();
  const auto scratch = context.workspace.lay_out<NeuronScratch>(model, run.stream.size(1));
  for (int layer = 0; layer < model.layers; ++layer) {
    const Sublayer mlp = Sublayer::mlp(model, layer);
    compute_neurons(context, mlp, context.weights(mlp), rows_of(run.stream_at(mlp.input)), scratch,
                    scratch.live);
    averager.average(scratch.live, neuron_column(model, layer));
  }
}

}  // namespace

Tensor constant_neurons(const Context& context, std::span<const std::int32_t> bins, const Means* means,
                        int layer, std::span<const std::int32_t> neurons) {
  const std::size_t column = neuron_column(context.model(), layer);
  return neurons.empty() ? constants_of(context, bins, means, column, context.model().d_mlp)
                         : constants_at(context, bins, means, column, neurons);
}

Activations run_constant_stream(Context& context, const AssembledRows& constants, const Means* means) {
  const Architecture& model = context.model();
  const Tokens tokens = Tokens::at_positions(context, constants.positions);
  Activations run = Activations::allocate(context, tokens.rows, context.device());
  const auto scratch = context.workspace.lay_out<RunScratch>(model, tokens.rows);

  start_stream(context, tokens, constants_of(context, constants.origins, means, 0, model.d_model),
               run.stream_at(Depth::embedding()));
  for (const Sublayer& sublayer : sublayers(model)) {
    const SublayerBuffers buffers = scratch.buffers(run, sublayer);
    const std::size_t column = mean_column(model, sublayer);
    switch (sublayer.kind) {
      case Sublayer::Kind::Attention:
        project_input(context, sublayer, buffers, tokens.rows);
        prepare_heads(context, sublayer, {.tokens = tokens}, buffers);
        context.copy(
            rows_of(means != nullptr ? constants_of(context, constants.origins, means, column, z_width(model))
                                     : value_biases(context, sublayer).expand({tokens.rows, -1})),
            buffers.z);
        context.copy(rows_of(buffers.z), buffers.inner);
        add_output(context, sublayer, buffers, tokens.rows);
        break;
      case Sublayer::Kind::Mlp:
        context.add(rows_of(buffers.before),
                    rows_of(constants_of(context, constants.origins, means, column, model.d_model)),
                    buffers.after);
        break;
    }
  }
  return run;
}

PartialMeans partial_means(Context& context, const ReferenceRuns& reference, const MeanBins& bins) {
  const Activations& run = reference.activations;
  BinAverager averager(context, reference, bins);
  const Tensor output = embed(context, averager.tokens());
  averager.average(output, 0);
  for (const Sublayer& sublayer : sublayers(context.model())) {
    const std::size_t column = mean_column(context.model(), sublayer);
    switch (sublayer.kind) {
      case Sublayer::Kind::Attention:
        averager.average(run.z[sublayer.layer], column);
        break;
      case Sublayer::Kind::Mlp:
        context.add(rows_of(run.stream_at(sublayer.after)), rows_of(run.stream_at(sublayer.before)), output,
                    /*b_weight=*/-1);
        averager.average(output, column);
        break;
    }
  }
  if (bins.options().neurons) average_neurons(context, run, averager);
  return std::move(averager.partial);
}

}  // namespace circuitsweep::engine
