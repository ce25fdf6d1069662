#pragma once

#include <string>
#include <vector>

namespace circuitsweep {

enum class Norm { Layer, Rms };
enum class Activation { GeluTanh, GeluErf, Silu };

// What may differ from one attention layer to the next.
struct AttentionLayer {
  double scale = 1;  // multiplies q·k
  int window = 0;    // a query sees keys fewer than this many positions back; 0: all of them
  // Radians per position. Element j of a head turns with element j + size(); later elements stay.
  // Empty if positions are learned.
  std::vector<double> rotary_frequencies;

  bool operator==(const AttentionLayer&) const = default;
};

// A model family is a value of this type: there is one forward pass.
struct Architecture {
  std::string family;  // config.json's model_type
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int d_model = 0;
  int d_head = 0;
  int d_mlp = 0;
  int vocab = 0;
  int context = 0;  // the longest prompt, in tokens

  Norm norm = Norm::Rms;
  double norm_eps = 0;
  Activation activation = Activation::Silu;
  bool gated_mlp = false;
  bool learned_positions = false;
  bool parallel_block = false;   // the MLP reads the block's input, not its heads
  bool post_norms = false;       // the attention and MLP outputs are normalised before they are added
  bool qk_norm = false;          // an RMS norm on each head's q and k, before the rotation
  bool tied_embeddings = false;  // the unembedding is the (unscaled) embedding
  double embedding_scale = 1;
  double attention_cap = 0;  // c in c·tanh(x / c); 0: none
  double logit_cap = 0;
  std::vector<AttentionLayer> attention;  // one for each layer

  bool operator==(const Architecture&) const = default;
};

}  // namespace circuitsweep
