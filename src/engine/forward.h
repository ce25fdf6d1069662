#pragma once

// The forward pass, in the pieces that reference, gradient and patched runs share.

#include <cstdint>
#include <vector>

#include "engine/context.h"

namespace circuitsweep::engine {

// The residual stream is numbered: 2l before layer l's attention, 2l + 1 after it, 2l + 2 after its MLP.
inline int mlp_stream(const Architecture& model, int layer) {
  return model.parallel_block ? 2 * layer : 2 * layer + 1;
}

// What one layer reads and writes; each is [rows, width]. A caller keeps what it needs later and points
// the rest at a LayerScratch.
struct LayerBuffers {
  Tensor before;
  Tensor middle;
  Tensor after;
  Tensor projected;    // q, k and v straight from their matrix; may be `qkv`
  Tensor qkv;          // as attention reads them
  Tensor z;            // optional
  Tensor head_sum;     // the post-attention norm's input, where there is one
  Tensor hidden;       // before the MLP's bias and activation
  Tensor mlp_product;  // the post-MLP norm's input, where there is one
};

// The operands of a layer's matrix products.
struct LayerScratch {
  LayerScratch(Arena& arena, const Architecture& model, std::int64_t rows);

  Tensor normalised;
  Tensor z;
  Tensor activated;
};

// Which rows a run computes. `copies` runs of the same tokens are interleaved. Earlier tokens' keys and
// values come from `fixed_qkv` [layers, fixed rows, qkv_width].
struct Pass {
  const Tokens& tokens;
  int copies = 1;
  Tensor fixed_qkv;

  int rows() const { return tokens.rows * copies; }
};

// [tokens, d_model] in float32: the `input` node's output.
Tensor embed(const Context& context, const std::vector<Token>& tokens);
// stream = embedding, plus any learned positions
void start_stream(const Context& context, const Tokens& tokens, const Tensor& embedding,
                  const Tensor& stream);

void project_heads(Context& context, int layer, const Pass& pass, const LayerBuffers& buffers,
                   const LayerScratch& scratch);
void prepare_heads(Context& context, int layer, const Pass& pass, const LayerBuffers& buffers);
// middle = before + the output of the heads whose z is in `z`, on as many rows as that has
void add_heads(Context& context, int layer, const Tensor& z, const LayerBuffers& buffers);
// hidden = norm(input) × the MLP's first matrix, on as many rows as `hidden` has
void project_mlp(Context& context, int layer, const LayerBuffers& buffers, const Tensor& normalised,
                 const Tensor& hidden);
// product = activation(hidden) × the MLP's second matrix
void finish_mlp(Context& context, int layer, const Tensor& hidden, const Tensor& activated,
                const Tensor& product);

// The rest of a layer from scratch.z, on its first `outputs` rows.
void finish_layer(Context& context, int layer, const LayerBuffers& buffers, const LayerScratch& scratch,
                  int outputs);
// A whole layer. Only the first `outputs` rows go beyond their keys and values.
void run_layer(Context& context, int layer, const Pass& pass, const LayerBuffers& buffers,
               const LayerScratch& scratch, int outputs);

}  // namespace circuitsweep::engine
