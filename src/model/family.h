#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "circuitsweep/architecture.h"
#include "circuitsweep/checkpoint.h"

namespace circuitsweep {

// How a family stores its query, key and value matrices.
enum class QkvLayout {
  Separate,
  Stacked,      // one matrix with rows [q, k, v][head][d_head]
  Interleaved,  // one matrix with rows [head][q, k, v][d_head]
};

// Where a family's checkpoints keep each parameter.
struct WeightNames {
  std::string_view root;    // Starts every name but the unembedding's. A bare base model is saved without it.
  std::string_view layers;  // Comes before a layer's number.
  std::map<Parameter, std::string_view> modules;  // Each module has a ".weight", and may have a ".bias".
  QkvLayout qkv = QkvLayout::Separate;
  bool transposed = false;  // A layer's matrices are stored as [in, out].
};

// Values for the keys of config.json. The keys are spelt as in Llama's config.
using ConfigValues = std::map<std::string_view, Json>;

// All that distinguishes one `model_type` of config.json from another.
struct Family {
  std::string_view model_type;
  Norm norm = Norm::Rms;  // A family with layer norms has biases, unless its config says otherwise.
  WeightNames names;      // The parameters that are named here decide the shape of a block.
  ConfigValues defaults;  // The keys that the family obeys, each with its default in transformers.
  std::map<std::string_view, std::string_view> spellings;  // Llama's key -> this family's, if they differ
  Activation gelu = Activation::GeluErf;                   // What the activation "gelu" means.
  bool norms_add_one = false;      // A norm multiplies by 1 + w, and not by its stored weight w.
  bool scales_embeddings = false;  // Embeddings are multiplied by √d_model.
  bool qkv_bias = false;           // q, k and v have biases, whatever `attention_bias` says.
};

const std::vector<Family>& families();

}  // namespace circuitsweep
