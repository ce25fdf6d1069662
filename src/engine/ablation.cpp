#include "engine/ablation.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "engine/fixed_point.h"

namespace circuitsweep::engine {
namespace {

// Where a layer's values start in a mean slot.
std::size_t z_column(const Architecture& model, int layer) {
  return model.d_model + static_cast<std::size_t>(layer) * (z_width(model) + model.d_model);
}
std::size_t mlp_column(const Architecture& model, int layer) {
  return z_column(model, layer) + z_width(model);
}

// [rows, width]: some columns of each row's slot, or zeros.
Tensor constants_of(const Context& context, const ConstantRows& constants, const Means* means,
                    std::size_t column, int width) {
  if (means == nullptr) return at::zeros({std::ssize(constants.slots), width}, at::device(context.device()));
  std::vector<float> values;
  values.reserve(constants.slots.size() * width);
  for (const std::int32_t slot : constants.slots) {
    for (const std::int64_t steps :
         std::span(means->values).subspan(slot * mean_width(context.model()) + column, width)) {
      values.push_back(static_cast<float>(static_cast<double>(steps) * kMeanStep));
    }
  }
  return context.table(values).tensor().view({-1, width});
}

// Under `zero` a head keeps what it writes wherever it attends: its value bias, with the norm's folded in.
Tensor value_biases(const Context& context, int layer) {
  const Architecture& model = context.model();
  const Tensor biases = context.weights().layers[layer].qkv_bias.view({-1, 1, model.d_head});
  return biases.narrow(0, model.heads + model.kv_heads, model.kv_heads)
      .expand({-1, model.heads / model.kv_heads, -1})
      .reshape({1, -1});
}

// Averages the rows of a block's matrices by mean slot.
class SlotAverager {
 public:
  SlotAverager(Context& context, const ReferenceRuns& reference, const MeanSlots& slots)
      : context_(context), slots_(slots) {
    const bool corrupted = slots.options().over_corrupted;
    std::map<std::int32_t, std::vector<std::int32_t>> rows_by_slot;
    tokens_.resize(reference.activations.stream.size(1));
    for (std::size_t i = 0; i < reference.pairs.size(); ++i) {
      const Pair& pair = reference.pairs[i];
      for (int position = 0; position < std::ssize(pair.clean); ++position) {
        const std::int32_t row = (corrupted ? reference.corrupted_rows : reference.clean_rows)[i][position];
        rows_by_slot[slots.slot(pair, position)].push_back(row);
        tokens_[row] = (corrupted ? pair.corrupted : pair.clean)[position];
      }
    }
    std::vector<std::int32_t> starts{0};
    std::vector<std::int32_t> members;
    for (const auto& [slot, list] : rows_by_slot) {
      share.slots.push_back(slot);
      members.insert(members.end(), list.begin(), list.end());
      starts.push_back(static_cast<std::int32_t>(members.size()));
    }
    starts_ = context.table(starts);
    members_ = context.table(members);
    share.values.resize(share.slots.size() * mean_width(context.model()));
  }

  const std::vector<Token>& tokens() const { return tokens_; }  // by row

  void average(const Tensor& matrix, std::size_t column) {
    const std::int64_t width = matrix.size(1);
    const Tensor sums = at::empty({std::ssize(share.slots), width}, matrix.options());
    context_.run(kernels::SumListed{static_cast<int>(width), rows(matrix), rows(sums), starts_.data(),
                                    members_.data()},
                 {sums.size(0)});
    const Tensor host = sums.cpu();
    const float* next = floats(host);
    for (std::size_t i = 0; i < share.slots.size(); ++i) {
      const auto count = static_cast<double>(slots_.tokens(share.slots[i]));
      for (std::int64_t& value :
           std::span(share.values).subspan(i * mean_width(context_.model()) + column, width)) {
        value = to_fixed_point(*next++ / count, kMeanStep, "a mean activation");
      }
    }
  }

  MeanShare share;

 private:
  Context& context_;
  const MeanSlots& slots_;
  std::vector<Token> tokens_;
  RowTable starts_;
  RowTable members_;
};

}  // namespace

Filling::Filling(Fill kind, const Means* averages) : fill(kind) {
  if (fill != Fill::Mean && fill != Fill::MeanPositional) return;
  if (averages == nullptr || averages->slots.options().positional != (fill == Fill::MeanPositional)) {
    throw std::invalid_argument("a mean ablation needs means of its own kind");
  }
  means = averages;
}

ConstantRows::ConstantRows(std::span<const Pair> pairs, const Means* means) {
  std::map<std::pair<std::int32_t, std::int32_t>, std::int32_t> known;
  for (const Pair& pair : pairs) {
    std::vector<std::int32_t>& own = by_pair.emplace_back();
    for (std::int32_t position = 0; position < std::ssize(pair.clean); ++position) {
      const std::int32_t slot = means != nullptr ? means->slots.slot(pair, position) : 0;
      const auto [found, fresh] =
          known.try_emplace({slot, position}, static_cast<std::int32_t>(slots.size()));
      if (fresh) {
        slots.push_back(slot);
        positions.push_back(position);
      }
      own.push_back(found->second);
    }
  }
}

Activations run_constant_stream(Context& context, const ConstantRows& constants, const Means* means) {
  const Architecture& model = context.model();
  const Tokens tokens(constants.positions, context.device());
  Activations run = Activations::allocate(context, tokens.rows, at::device(context.device()));
  const auto scratch = context.workspace.lay_out<PlainScratch>(model, tokens.rows);

  start_stream(context, tokens, constants_of(context, constants, means, 0, model.d_model), run.stream[0]);
  for (int layer = 0; layer < model.layers; ++layer) {
    const LayerBuffers buffers = scratch.layer(run, layer);
    project_heads(context, layer, {tokens}, buffers, scratch.operands);
    buffers.z.copy_(means != nullptr
                        ? constants_of(context, constants, means, z_column(model, layer), z_width(model))
                        : value_biases(context, layer));
    add_heads(context, layer, scratch.operands.z.copy_(buffers.z), buffers);
    buffers.after.copy_(buffers.middle)
        .add_(constants_of(context, constants, means, mlp_column(model, layer), model.d_model));
  }
  return run;
}

MeanShare mean_share(Context& context, const ReferenceRuns& reference, const MeanSlots& slots) {
  const Architecture& model = context.model();
  const Activations& run = reference.activations;
  SlotAverager averager(context, reference, slots);
  const Tensor output = embed(context, averager.tokens());
  averager.average(output, 0);
  for (int layer = 0; layer < model.layers; ++layer) {
    averager.average(run.z[layer], z_column(model, layer));
    averager.average(output.copy_(run.stream[2 * layer + 2]).sub_(run.stream[2 * layer + 1]),
                     mlp_column(model, layer));
  }
  return std::move(averager.share);
}

}  // namespace circuitsweep::engine
