#pragma once

#include <vector>

#include "circuitsweep/weights.h"
#include "engine/memory.h"
#include "engine/wiring.h"

namespace circuitsweep::engine {

// Matrices are [in, out] views in the operand type. Vectors are float32, and a missing bias is zero.
//
// The sublayer's input norm is folded into `in` and `in_bias`. After a layer norm the columns of `in` are
// also centred, which changes no output and takes the mean out of the gradient.
struct SublayerWeights {
  SublayerWeights(Arena& arena, const Architecture& model, Sublayer::Kind kind);

  Tensor in;  // attention: [d_model, qkv_width]; MLP: [d_model, hidden_width], with any gate first
  Tensor in_bias;
  Tensor out;  // attention: [z_width, d_model]; MLP: [d_mlp, d_model]
  Tensor out_bias;
  Tensor post_norm;  // undefined in a model without post-norms
  Tensor qk_norm;    // [2, d_head]; undefined except in attention with q and k norms
};

}  // namespace circuitsweep::engine

struct circuitsweep::Weights::Packed {
  Packed(engine::Arena& arena, Architecture architecture);

  Architecture model;
  at::Tensor bytes;        // the memory that holds all the tensors below
  at::Tensor embedding;    // [vocab, d_model]
  at::Tensor unembedding;  // [vocab, d_model]; `embedding` itself if they are tied
  at::Tensor positions;    // [context, d_model] in float32, or undefined
  at::Tensor final_norm;
  at::Tensor final_bias;
  std::vector<engine::SublayerWeights> sublayers;  // by Sublayer::index
};
