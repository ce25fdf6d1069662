#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "circuitsweep/architecture.h"
#include "circuitsweep/checkpoint.h"

namespace circuitsweep {

// How a family stores its query, key and value matrices.
enum class QkvLayout {
  Separate,
  Stacked,      // one matrix with rows [q, k, v][head][d_head]
  Interleaved,  // one matrix with rows [head][q, k, v][d_head]
};

struct WeightNames {
  std::string_view root;    // starts every name but the unembedding's; a bare base model is saved without it
  std::string_view layers;  // followed by the layer's number
  std::map<Parameter, std::string_view> modules;  // each has a ".weight", and may have a ".bias"
  QkvLayout qkv = QkvLayout::Separate;
  bool transposed = false;  // a layer's matrices are [in, out]
};

struct Family {
  std::string_view model_type;
  Norm norm = Norm::Rms;  // families with layer norms have biases unless a setting says otherwise
  WeightNames names;      // the parameters that it names decide the shape of a block
  // A JSON object: the config.json keys that this family obeys, with transformers' defaults. For any other
  // key it has the value in kCommonSettings, whatever the file says.
  std::string_view settings;
  std::map<std::string_view, std::string_view> spellings;  // its own names for common keys
  bool gemma = false;     // norms multiply by 1 + w, embeddings by √d_model, and every GELU is the tanh one
  bool qkv_bias = false;  // whatever `attention_bias` says
};

extern const std::string_view kCommonSettings;
const std::vector<Family>& families();

}  // namespace circuitsweep
