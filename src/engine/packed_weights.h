#pragma once

#include <vector>

#include "circuitsweep/weights.h"
#include "engine/memory.h"

namespace circuitsweep::engine {

inline int qkv_width(const Architecture& model) { return (model.heads + 2 * model.kv_heads) * model.d_head; }
inline int z_width(const Architecture& model) { return model.heads * model.d_head; }
inline int hidden_width(const Architecture& model) { return model.gated_mlp ? 2 * model.d_mlp : model.d_mlp; }

// Matrices are [in, out] views in the operand type. Vectors are float32, and a missing bias is zero.
// The norms before `qkv` and `mlp_in` are folded into them and their biases. After a layer norm their
// columns are also centred, which changes no output and takes the mean out of the gradient.
struct LayerWeights {
  LayerWeights(Arena& arena, const Architecture& model);

  Tensor qkv;  // [d_model, qkv_width]
  Tensor qkv_bias;
  Tensor qk_norm;  // [2, d_head], or undefined
  Tensor output;   // [z_width, d_model]
  Tensor output_bias;
  Tensor post_attention_norm;  // or undefined
  Tensor mlp_in;               // [d_model, hidden_width]: the gate first
  Tensor mlp_in_bias;
  Tensor mlp_out;  // [d_mlp, d_model]
  Tensor mlp_out_bias;
  Tensor post_mlp_norm;  // or undefined
};

}  // namespace circuitsweep::engine

struct circuitsweep::Weights::Packed {
  Packed(engine::Arena& arena, Architecture architecture);

  Architecture model;
  at::Tensor bytes;
  at::Tensor embedding;    // [vocab, d_model]
  at::Tensor unembedding;  // the same, perhaps the very same
  at::Tensor positions;    // [context, d_model] in float32, or undefined
  at::Tensor final_norm;
  at::Tensor final_bias;
  std::vector<engine::LayerWeights> layers;
};
