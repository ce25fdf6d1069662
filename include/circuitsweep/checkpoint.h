#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "circuitsweep/architecture.h"
#include "circuitsweep/pair.h"

namespace at {
class Tensor;
}

namespace circuitsweep {

// A parameter's role, whatever a family calls it. Matrices are [out, in].
enum class Parameter {
  Embedding,    // [vocab, d_model]
  Positions,    // [context, d_model]
  Unembedding,  // [vocab, d_model]; the embedding itself if they are tied
  FinalNorm,    // [d_model]
  // Those of a layer:
  AttentionNorm,      // [d_model]
  Query,              // [heads · d_head, d_model]
  Key,                // [kv_heads · d_head, d_model]
  Value,              // [kv_heads · d_head, d_model]
  QueryNorm,          // [d_head]
  KeyNorm,            // [d_head]
  Output,             // [d_model, heads · d_head]
  PostAttentionNorm,  // [d_model]
  MlpNorm,            // [d_model]
  Gate,               // [d_mlp, d_model]; gated MLPs only
  Up,                 // [d_mlp, d_model]
  Down,               // [d_model, d_mlp]
  PostMlpNorm,        // [d_model]
};

// What config.json alone says, for checking a job before its weights are fetched. A Checkpoint's architecture
// can differ in one respect: a stored unembedding is used even if the config ties it.
struct ModelConfig {
  Architecture architecture;
  std::optional<Token> bos_token;
};
ModelConfig read_model_config(const std::filesystem::path& folder);

// A Hugging Face model folder. Opening it reads config.json and the safetensors headers, and checks every
// parameter's presence, type and shape, but reads no weights.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder);

  const Architecture& architecture() const;
  std::optional<Token> bos_token() const;            // config.json's bos_token_id
  std::vector<std::filesystem::path> files() const;  // config.json and the weight files

  // A CPU tensor in its stored type, possibly strided; undefined if the model has no such parameter.
  // Its pages are released with it. A norm's weight is the factor itself: Gemma's 1 + w, in float32.
  at::Tensor weight(Parameter parameter, int layer = 0) const;
  at::Tensor bias(Parameter parameter, int layer = 0) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace circuitsweep
