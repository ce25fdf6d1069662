#include "engine/neuron_mlp.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>

#include "engine/ablation.h"
#include "engine/sublayer.h"

namespace circuitsweep::engine {
namespace {

// Copies the `chosen` indices along one axis of a matrix into the flat tensor `memory`. The copy is stored in
// the same order as the matrix, so that products read it as fast.
Tensor gather_along(Context& context, const Tensor& matrix, int axis, const std::vector<std::int32_t>& chosen,
                    const Tensor& memory) {
  const bool transposed = matrix.stride(1) != 1;
  const Tensor stored = transposed ? matrix.t() : matrix;
  const bool takes_rows = (axis == 0) != transposed;
  const std::int64_t rows = takes_rows ? std::ssize(chosen) : stored.size(0);
  const std::int64_t width = takes_rows ? stored.size(1) : std::ssize(chosen);
  const Tensor out = memory.as_strided({rows, width}, {padded_stride(width, matrix.scalar_type()), 1});
  const RowTable list = context.table(chosen);
  context.run(kernels::Gather{.width = static_cast<int>(width),
                              .in = operand(stored),
                              .rows = takes_rows ? list.data() : nullptr,
                              .columns = takes_rows ? nullptr : list.data(),
                              .out = operand(out)},
              {.rows = rows, .width = width});
  return transposed ? out.t() : out;
}

// Room for a matrix of this shape, or a smaller one, with either axis as its padded rows.
Tensor matrix_memory(Arena& arena, std::int64_t rows, std::int64_t columns, at::ScalarType type) {
  return arena.contiguous({rows * columns + kMostStridePadding * std::max(rows, columns)}, type);
}

}  // namespace

PartMemory::PartMemory(Arena& arena, const Architecture& model)
    : in(matrix_memory(arena, model.d_model, hidden_width(model), arena.operand())),
      in_bias(arena.contiguous({hidden_width(model) + kMostStridePadding})),
      out(matrix_memory(arena, model.d_mlp, model.d_model, arena.operand())) {}

MlpPart PartMemory::gather(Context& context, const Sublayer& mlp, const NeuronList& list) const {
  const std::int64_t width = list.width(context.model());
  std::vector<float> list_weights = list.weights;
  list_weights.resize(width);
  MlpPart part{
      .weights = context.weights(mlp), .neurons = list.neurons, .list_weights = context.table(list_weights)};
  part.neurons.resize(width, list.neurons.back());

  std::vector<std::int32_t> columns = part.neurons;
  if (context.model().gated_mlp) {
    for (const std::int32_t neuron : part.neurons) columns.push_back(context.model().d_mlp + neuron);
  }
  part.weights.in = gather_along(context, part.weights.in, 1, columns, in);
  part.weights.in_bias = gather_along(context, part.weights.in_bias.view({1, -1}), 1, columns, in_bias)[0];
  part.weights.out = gather_along(context, part.weights.out, 0, part.neurons, out);
  return part;
}

NeuronScratch::NeuronScratch(Arena& arena, const Architecture& model, std::int64_t rows)
    : input(arena.matrix(rows, model.d_model)),
      normalised(arena.matrix(rows, model.d_model, arena.operand())),
      hidden(arena.matrix(rows, hidden_width(model))),
      operand(arena.matrix(rows, model.d_mlp, arena.operand())),
      live(arena.matrix(rows, model.d_mlp)),
      fixed(arena.matrix(rows, model.d_mlp)) {}

void compute_neurons(Context& context, const Sublayer& mlp, const SublayerWeights& weights,
                     const kernels::Rows& input, const NeuronScratch& scratch, const Tensor& out) {
  const auto rows = static_cast<int>(out.size(0));
  const SublayerBuffers buffers{.input = top(scratch.input, rows),
                                .normalised = scratch.normalised,
                                .projected = left(top(scratch.hidden, rows), weights.in.size(1)),
                                .weights = &weights};
  context.copy(input, buffers.input);
  project_input(context, mlp, buffers, rows);
  activate(context, weights, buffers.projected, out);
}

FixedNeurons::FixedNeurons(Context& context, const ReferenceRuns& reference, const TokenBatch& batch,
                           const FixedRun& fixed, const NeuronScratch& scratch)
    : context_(context), real_(reference.activations), fixed_(fixed), scratch_(scratch) {
  if (fixed.means != nullptr && !fixed.means->bins.options().neurons)
    throw std::invalid_argument("a mean ablation of neurons needs the neurons' means");
  const RowsByPrompt by_prompt = fixed.origins(reference, batch.range);
  std::vector origins =
      batch.packing.by_row([&](int prompt, int position) { return by_prompt[prompt][position]; });
  if (is_ablation(fixed.fill)) {
    bins_ = origins;
    std::ranges::sort(bins_);
    bins_.erase(std::ranges::unique(bins_).begin(), bins_.end());
    for (std::int32_t& bin : origins)
      bin = static_cast<std::int32_t>(std::ranges::lower_bound(bins_, bin) - bins_.begin());
  }
  origins_ = context.table(origins);
}

void FixedNeurons::values(const Sublayer& mlp, const MlpPart& part, const Tensor& out) const {
  if (is_ablation(fixed_.fill)) {
    const Tensor constants = constant_neurons(context_, bins_, fixed_.means, mlp.layer, part.neurons);
    context_.copy(rows_of(constants, origins_.data()), out);
  } else {
    compute_neurons(context_, mlp, part.weights, rows_of(real_.stream_at(mlp.input), origins_.data()),
                    scratch_, out);
  }
}

void FixedNeurons::product(const Sublayer& mlp, const Tensor& out) const {
  const SublayerWeights& weights = context_.weights(mlp);
  const Tensor& activations = scratch_.operand;
  if (is_ablation(fixed_.fill)) {
    const Tensor constants = top(activations, std::ssize(bins_));
    const Tensor by_bin = top(scratch_.input, std::ssize(bins_));
    context_.copy(rows_of(constant_neurons(context_, bins_, fixed_.means, mlp.layer)), constants);
    context_.multiply(constants, weights.out, by_bin);
    context_.copy(rows_of(by_bin, origins_.data()), out);
  } else if (weights.post_norm.defined()) {  // the stream holds the product only after its norm
    values(mlp, {.weights = weights}, activations);
    context_.multiply(activations, weights.out, out);
  } else {
    context_.add(rows_of(real_.stream_at(mlp.after), origins_.data()),
                 rows_of(real_.stream_at(mlp.before), origins_.data()), out, /*b_weight=*/-1);
    context_.add(rows_of(out), every_row(floats(weights.out_bias)), out, /*b_weight=*/-1);
  }
}

NeuronMlps::NeuronMlps(Context& context, const ReferenceRuns& reference, const TokenBatch& batch,
                       const FixedRun& fixed, const NeuronBuffers& buffers, const PartMemory& part_memory)
    : context_(context),
      buffers_(buffers),
      part_memory_(part_memory),
      fixed_(context, reference, batch, fixed, buffers.scratch),
      has_product_(context.model().layers) {}

const Tensor& NeuronMlps::fixed_product(const Sublayer& mlp) {
  if (!has_product_[mlp.layer]) fixed_.product(mlp, buffers_.fixed_products[mlp.layer]);
  has_product_[mlp.layer] = true;
  return buffers_.fixed_products[mlp.layer];
}

void NeuronMlps::forward(const Sublayer& mlp, const NeuronList& list, const SublayerBuffers& buffers,
                         int rows, const Tensor& differences) {
  const Tensor product = top(buffers.product, rows);
  if (list.others_live) {
    project_input(context_, mlp, buffers, rows);
    activate(context_, context_.weights(mlp), top(buffers.projected, rows), buffers.inner);
    context_.multiply(top(buffers.inner, rows), context_.weights(mlp).out, product);
  } else {
    context_.copy(rows_of(fixed_product(mlp)), product);
  }
  if (!list.neurons.empty()) {
    const MlpPart part = part_memory_.gather(context_, mlp, list);
    const auto of_part = [&](const Tensor& matrix) { return left(top(matrix, rows), part.width()); };
    const NeuronScratch& scratch = buffers_.scratch;
    fixed_.values(mlp, part, of_part(scratch.fixed));
    const SublayerBuffers narrow = part.narrow(buffers);
    project_input(context_, mlp, narrow, rows);
    activate(context_, part.weights, top(narrow.projected, rows), differences);
    context_.add(rows_of(differences), rows_of(scratch.fixed), of_part(differences), /*b_weight=*/-1);
    multiply_elements(context_, rows_of(differences), every_row(part.list_weights.data()),
                      of_part(scratch.operand));
    context_.multiply(of_part(scratch.operand), part.weights.out, product, {Factors{}}, {.accumulate = true});
  }
  finish_output(context_, mlp, buffers, rows);
}

void multiply_elements(Context& context, const kernels::Rows& a, const kernels::Rows& b, const Tensor& out) {
  context.run(
      kernels::MultiplyElements{.width = static_cast<int>(out.size(1)), .a = a, .b = b, .out = operand(out)},
      {.rows = out.size(0), .width = out.size(1)});
}

}  // namespace circuitsweep::engine
