#include "support/wide.h"

#include <cmath>
#include <cstdint>
#include <format>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "support/support.h"
#include "support/tiny.h"

namespace circuitsweep::testing {
namespace {

constexpr int kWideLayers = 3;

// The contents of a safetensors file.
class RandomTensors {
 public:
  // Values are uniform within `spread` of `centre`.
  void add(const std::string& name, const std::vector<int>& shape, double centre, double spread) {
    const std::size_t first = values_.size();
    const int count = shape.front() * (shape.size() == 2 ? shape.back() : 1);
    for (int i = 0; i < count; ++i)
      values_.push_back(static_cast<float>(centre + spread * (2 * random_.uniform() - 1)));
    header_[name] = {{"dtype", "F32"},
                     {"shape", shape},
                     {"data_offsets", {first * sizeof(float), values_.size() * sizeof(float)}}};
  }

  // A matrix that keeps the variance of `inputs` values.
  void add_matrix(const std::string& module, const std::vector<int>& shape, int inputs) {
    add(module + ".weight", shape, 0, std::sqrt(3.0 / inputs));
  }

  std::string file() const {
    std::string header = header_.dump();
    header.resize((header.size() / 8 + 1) * 8, ' ');
    const std::uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header +
           std::string(reinterpret_cast<const char*>(values_.data()), values_.size() * sizeof(float));
  }

 private:
  Random random_{1};
  Json header_;
  std::vector<float> values_;
};

// Layer norms, biases and learned positions, with heads of the width that attention unrolls.
Json wide_gpt2(RandomTensors& tensors) {
  constexpr int kModel = 192;
  constexpr int kMlp = 139;
  const auto norm = [&](const std::string& module) {
    tensors.add(module + ".weight", {kModel}, 1, 0.3);
    tensors.add(module + ".bias", {kModel}, 0, 0.1);
  };
  const auto linear = [&](const std::string& module, int in, int out) {
    tensors.add_matrix(module, {in, out}, in);
    tensors.add(module + ".bias", {out}, 0, 0.1);
  };
  tensors.add("transformer.wte.weight", {kTinyVocab, kModel}, 0, 0.3);
  tensors.add("transformer.wpe.weight", {kTinyContext, kModel}, 0, 0.1);
  norm("transformer.ln_f");
  for (int layer = 0; layer < kWideLayers; ++layer) {
    const std::string prefix = std::format("transformer.h.{}.", layer);
    norm(prefix + "ln_1");
    linear(prefix + "attn.c_attn", kModel, 3 * kModel);
    linear(prefix + "attn.c_proj", kModel, kModel);
    norm(prefix + "ln_2");
    linear(prefix + "mlp.c_fc", kModel, kMlp);
    linear(prefix + "mlp.c_proj", kMlp, kModel);
  }
  return {{"model_type", "gpt2"}, {"n_embd", kModel},       {"n_inner", kMlp},
          {"n_head", 3},          {"n_layer", kWideLayers}, {"n_positions", kTinyContext}};
}

// Post-norms, gates, rotation, grouped heads, a window and caps.
Json wide_gemma2(RandomTensors& tensors, int layers, int d_model, int d_head) {
  constexpr int kMlp = 139;
  constexpr int kHeads = 4;
  constexpr int kKvHeads = 2;
  const auto norm = [&](const std::string& module) { tensors.add(module + ".weight", {d_model}, 0, 0.3); };
  const auto linear = [&](const std::string& module, int in, int out) {
    tensors.add_matrix(module, {out, in}, in);
  };
  tensors.add_matrix("model.embed_tokens", {kTinyVocab, d_model}, d_model);
  norm("model.norm");
  for (int layer = 0; layer < layers; ++layer) {
    const std::string prefix = std::format("model.layers.{}.", layer);
    for (const char* name : {"input", "post_attention", "pre_feedforward", "post_feedforward"})
      norm(prefix + name + "_layernorm");
    linear(prefix + "self_attn.q_proj", d_model, kHeads * d_head);
    linear(prefix + "self_attn.k_proj", d_model, kKvHeads * d_head);
    linear(prefix + "self_attn.v_proj", d_model, kKvHeads * d_head);
    linear(prefix + "self_attn.o_proj", kHeads * d_head, d_model);
    linear(prefix + "mlp.gate_proj", d_model, kMlp);
    linear(prefix + "mlp.up_proj", d_model, kMlp);
    linear(prefix + "mlp.down_proj", kMlp, d_model);
  }
  return {{"model_type", "gemma2"},          {"hidden_size", d_model},
          {"intermediate_size", kMlp},       {"head_dim", d_head},
          {"num_attention_heads", kHeads},   {"num_key_value_heads", kKvHeads},
          {"num_hidden_layers", layers},     {"max_position_embeddings", kTinyContext},
          {"query_pre_attn_scalar", d_head}, {"sliding_window", 7},
          {"attn_logit_softcapping", 3.0},   {"final_logit_softcapping", 4.0}};
}

}  // namespace

std::filesystem::path wide_folder(std::string_view name) {
  static std::map<std::string, TemporaryFolder> folders;
  const auto [found, fresh] = folders.try_emplace(std::string(name));
  const TemporaryFolder& folder = found->second;
  if (fresh) {
    RandomTensors tensors;
    Json config = name == "wide_gpt2" ? wide_gpt2(tensors)
                  : name == kWidestModel
                      ? wide_gemma2(tensors, /*layers=*/1, /*d_model=*/12300, /*d_head=*/100)
                      : wide_gemma2(tensors, kWideLayers, /*d_model=*/262, /*d_head=*/74);
    config.update({{"vocab_size", kTinyVocab}, {"bos_token_id", kTinyBos}});
    folder.write("config.json", config.dump());
    folder.write("model.safetensors", tensors.file());
  }
  return folder.path();
}

}  // namespace circuitsweep::testing
