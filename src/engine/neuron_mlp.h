#pragma once

// An MLP in which some neurons are fixed. With h a neuron's value in this run and f its fixed value, the
// product with the output matrix W is
//
//   (the product of a whole MLP) + Σ weight · (h - f) W,  summed over a list of neurons.
//
// If few neurons are live, the whole MLP is the fixed one, whose product is known, and the list holds the
// live neurons. Only their columns of the matrices are then multiplied. If nearly all are live, the whole MLP
// is computed, and the list holds the fixed neurons with the weight -1.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "engine/backward_rules.h"
#include "engine/token_batch.h"

namespace circuitsweep::engine {

struct NeuronList {
  std::vector<std::int32_t> neurons;
  std::vector<float> weights;
  bool others_live = false;

  // The list's length with its padding. A multiple of 32 keeps the distinct shapes of products few.
  std::int64_t width(const Architecture& model) const {
    return std::min<std::int64_t>(kernels::round_up(std::ssize(neurons), 32), model.d_mlp);
  }
  bool is_unpatched() const { return others_live && neurons.empty(); }
};
using NeuronLists = std::vector<NeuronList>;  // by layer

// Some of an MLP's neurons, as a narrower MLP.
struct MlpPart {
  SublayerWeights weights;
  std::vector<std::int32_t> neurons;  // with the padding; empty if the part is the whole MLP
  Table<float> list_weights;          // 0 in the padding

  std::int64_t width() const { return weights.out.size(0); }
  // `buffers`, with the part's weights, and with `projected` narrowed to them.
  SublayerBuffers narrow(SublayerBuffers buffers) const {
    buffers.projected = left(buffers.projected, weights.in.size(1));
    buffers.weights = &weights;
    return buffers;
  }
};

// Memory for the weights of one part at a time.
struct PartMemory {
  PartMemory(Arena& arena, const Architecture& model);

  MlpPart gather(Context& context, const Sublayer& mlp, const NeuronList& list) const;

  Tensor in;
  Tensor in_bias;
  Tensor out;
};

// A pass's buffers, and then memory that does not grow with its rows.
template <class Buffers>
struct WithPartMemory {
  WithPartMemory(Arena& arena, const Architecture& model, std::int64_t rows)
      : buffers(arena, model, rows), part(arena, model) {}

  Buffers buffers;
  PartMemory part;
};

// Scratch for computing neurons beside a pass.
struct NeuronScratch {
  NeuronScratch(Arena& arena, const Architecture& model, std::int64_t rows);

  Tensor input;
  Tensor normalised;
  Tensor hidden;
  Tensor operand;  // activations as a product reads them
  Tensor live;     // activations in float32
  Tensor fixed;
};

// out [rows, neurons] = the neurons of `weights`, computed from the MLP's input in a finished run
void compute_neurons(Context& context, const Sublayer& mlp, const SublayerWeights& weights,
                     const kernels::Rows& input, const NeuronScratch& scratch, const Tensor& out);

// The fixed values of the neurons at a batch's rows. No run keeps its neurons, so those of the other prompt
// are computed again from the stream at each token's partner.
class FixedNeurons {
 public:
  // Throws std::invalid_argument if the fill is a mean, and the means leave out the neurons.
  FixedNeurons(Context& context, const ReferenceRuns& reference, const TokenBatch& batch,
               const FixedRun& fixed, const NeuronScratch& scratch);

  const NeuronScratch& scratch() const { return scratch_; }
  // out [rows, the part's width] = the part's fixed values
  void values(const Sublayer& mlp, const MlpPart& part, const Tensor& out) const;
  // out [rows, d_model] = all the fixed neurons times the output matrix
  void product(const Sublayer& mlp, const Tensor& out) const;

 private:
  Context& context_;
  const Activations& real_;
  FixedRun fixed_;
  const NeuronScratch& scratch_;
  std::vector<std::int32_t> bins_;  // under an ablation: the distinct bins of the batch's rows
  RowTable origins_;                // by row: its index in `bins_`, or its partner's row in `real_`
};

// The memory of NeuronMlps.
struct NeuronBuffers {
  NeuronBuffers(Arena& arena, const Architecture& model, std::int64_t rows)
      : scratch(arena, model, rows), fixed_products(arena.matrices(model.layers, rows, model.d_model)) {}

  NeuronScratch scratch;
  std::vector<Tensor> fixed_products;  // by layer
};

// Runs the MLPs of any number of passes over one batch.
class NeuronMlps {
 public:
  NeuronMlps(Context& context, const ReferenceRuns& reference, const TokenBatch& batch, const FixedRun& fixed,
             const NeuronBuffers& buffers, const PartMemory& part_memory);

  // From `input` and `before` to `after`, on the first `rows` rows. It leaves the listed neurons'
  // `projected`, and writes their h - f to `differences`, which may be wider than the padded list.
  void forward(const Sublayer& mlp, const NeuronList& list, const SublayerBuffers& buffers, int rows,
               const Tensor& differences);

 private:
  const Tensor& fixed_product(const Sublayer& mlp);

  Context& context_;
  const NeuronBuffers& buffers_;
  const PartMemory& part_memory_;
  FixedNeurons fixed_;
  std::vector<bool> has_product_;  // by layer
};

void multiply_elements(Context& context, const kernels::Rows& a, const kernels::Rows& b, const Tensor& out);

}  // namespace circuitsweep::engine
