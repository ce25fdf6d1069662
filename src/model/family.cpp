#include "model/family.h"

namespace circuitsweep {
namespace {

using enum Parameter;

// clang-format off
Family gpt2() {
  return {.model_type = "gpt2",
          .norm = Norm::Layer,
          .names = {.root = "transformer.",
                    .layers = "h.",
                    .modules = {{Embedding, "wte"},
                                {Positions, "wpe"},
                                {Unembedding, "lm_head"},
                                {FinalNorm, "ln_f"},
                                {AttentionNorm, "ln_1"},
                                {Query, "attn.c_attn"},
                                {Key, "attn.c_attn"},
                                {Value, "attn.c_attn"},
                                {Output, "attn.c_proj"},
                                {MlpNorm, "ln_2"},
                                {Up, "mlp.c_fc"},
                                {Down, "mlp.c_proj"}},
                    .qkv = QkvLayout::Stacked,
                    .transposed = true},
          .defaults = {
            {"vocab_size", 50257}, {"hidden_size", 768}, {"num_hidden_layers", 12},
            {"num_attention_heads", 12}, {"intermediate_size", nullptr}, {"max_position_embeddings", 1024},
            {"rms_norm_eps", 1e-5}, {"hidden_act", "gelu_new"}, {"scale_attn_weights", true},
            {"scale_attn_by_inverse_layer_idx", false}, {"tie_word_embeddings", true},
            {"bos_token_id", 50256}},
          .spellings = {{"hidden_size", "n_embd"},
                        {"num_hidden_layers", "n_layer"},
                        {"num_attention_heads", "n_head"},
                        {"intermediate_size", "n_inner"},
                        {"max_position_embeddings", "n_positions"},
                        {"rms_norm_eps", "layer_norm_epsilon"},
                        {"hidden_act", "activation_function"}}};
}

Family gpt_neox() {
  return {.model_type = "gpt_neox",
          .norm = Norm::Layer,
          .names = {.root = "gpt_neox.",
                    .layers = "layers.",
                    .modules = {{Embedding, "embed_in"},
                                {Unembedding, "embed_out"},
                                {FinalNorm, "final_layer_norm"},
                                {AttentionNorm, "input_layernorm"},
                                {Query, "attention.query_key_value"},
                                {Key, "attention.query_key_value"},
                                {Value, "attention.query_key_value"},
                                {Output, "attention.dense"},
                                {MlpNorm, "post_attention_layernorm"},
                                {Up, "mlp.dense_h_to_4h"},
                                {Down, "mlp.dense_4h_to_h"}},
                    .qkv = QkvLayout::Interleaved},
          .defaults = {
            {"vocab_size", 50432}, {"hidden_size", 6144}, {"num_hidden_layers", 44},
            {"num_attention_heads", 64}, {"intermediate_size", 24576}, {"max_position_embeddings", 2048},
            {"rms_norm_eps", 1e-5}, {"hidden_act", "gelu"}, {"rope_theta", 1e4},
            {"partial_rotary_factor", 0.25}, {"use_parallel_residual", true}, {"attention_bias", true},
            {"tie_word_embeddings", false}, {"bos_token_id", 0}},
          .spellings = {{"rms_norm_eps", "layer_norm_eps"},
                        {"rope_theta", "rotary_emb_base"},
                        {"partial_rotary_factor", "rotary_pct"}}};
}

// What Llama has in common with the families that descend from it. This is not a family by itself.
Family llama_like() {
  return {.names = {.root = "model.",
                    .layers = "layers.",
                    .modules = {{Embedding, "embed_tokens"},
                                {Unembedding, "lm_head"},
                                {FinalNorm, "norm"},
                                {AttentionNorm, "input_layernorm"},
                                {Query, "self_attn.q_proj"},
                                {Key, "self_attn.k_proj"},
                                {Value, "self_attn.v_proj"},
                                {Output, "self_attn.o_proj"},
                                {MlpNorm, "post_attention_layernorm"},
                                {Gate, "mlp.gate_proj"},
                                {Up, "mlp.up_proj"},
                                {Down, "mlp.down_proj"}}},
          .defaults = {
            {"vocab_size", 32000}, {"hidden_size", 4096}, {"num_hidden_layers", 32},
            {"num_attention_heads", 32}, {"num_key_value_heads", nullptr}, {"head_dim", nullptr},
            {"intermediate_size", 11008}, {"max_position_embeddings", 2048}, {"rms_norm_eps", 1e-6},
            {"hidden_act", "silu"}, {"rope_theta", 1e4}, {"tie_word_embeddings", false}, {"bos_token_id", 1}}};
}

// A new family that is like `parent`, except that it has these defaults and obeys their keys.
Family derive(std::string_view model_type, Family parent, const ConfigValues& defaults) {
  parent.model_type = model_type;
  for (const auto& [key, value] : defaults) parent.defaults[key] = value;
  return parent;
}

Family with_qk_norms(Family family) {
  family.names.modules.insert({{QueryNorm, "self_attn.q_norm"}, {KeyNorm, "self_attn.k_norm"}});
  return family;
}

Family llama() { return derive("llama", llama_like(), {{"attention_bias", false}, {"mlp_bias", false}}); }

Family mistral() {
  return derive("mistral", llama_like(), {
      {"num_key_value_heads", 8}, {"intermediate_size", 14336}, {"max_position_embeddings", 131072},
      {"sliding_window", 4096}, {"layer_types", nullptr}});
}

Family qwen2() {
  Family family = derive("qwen2", mistral(), {
      {"vocab_size", 151936}, {"num_key_value_heads", 32}, {"intermediate_size", 22016},
      {"max_position_embeddings", 32768}, {"use_sliding_window", false}, {"max_window_layers", 28},
      {"bos_token_id", nullptr}});
  family.qkv_bias = true;
  return family;
}

Family qwen3() {
  Family family = derive("qwen3", with_qk_norms(qwen2()), {{"head_dim", 128}, {"attention_bias", false}});
  family.qkv_bias = false;
  return family;
}

Family gemma() {
  Family family = derive("gemma", llama_like(), {
      {"vocab_size", 256000}, {"hidden_size", 3072}, {"num_hidden_layers", 28},
      {"num_attention_heads", 16}, {"num_key_value_heads", 16}, {"head_dim", 256},
      {"intermediate_size", 24576}, {"max_position_embeddings", 8192},
      {"hidden_act", "gelu_pytorch_tanh"}, {"attention_bias", false}, {"tie_word_embeddings", true},
      {"bos_token_id", 2}});
  family.gelu = Activation::GeluTanh;
  family.norms_add_one = true;
  family.scales_embeddings = true;
  return family;
}

Family gemma2() {
  Family family = derive("gemma2", gemma(), {
      {"hidden_size", 2304}, {"num_hidden_layers", 26}, {"num_attention_heads", 8},
      {"num_key_value_heads", 4}, {"intermediate_size", 9216}, {"query_pre_attn_scalar", 256},
      {"attn_logit_softcapping", 50}, {"final_logit_softcapping", 30}, {"sliding_window", 4096},
      {"sliding_window_pattern", 2}, {"layer_types", nullptr}});
  family.spellings["hidden_act"] = "hidden_activation";
  family.names.modules[PostAttentionNorm] = "post_attention_layernorm";
  family.names.modules[MlpNorm] = "pre_feedforward_layernorm";
  family.names.modules[PostMlpNorm] = "post_feedforward_layernorm";
  return family;
}

Family gemma3() {
  Family family = derive("gemma3_text", with_qk_norms(gemma2()), {
      {"vocab_size", 262208}, {"max_position_embeddings", 131072}, {"rope_theta", 1e6},
      {"rope_local_base_freq", 1e4}, {"final_logit_softcapping", nullptr},
      {"sliding_window_pattern", 6}});
  family.defaults.erase("attn_logit_softcapping");
  return family;
}
// clang-format on

}  // namespace

const std::vector<Family>& families() {
  static const std::vector kFamilies{gpt2(),  gpt_neox(), llama(),  mistral(), qwen2(),
                                     qwen3(), gemma(),    gemma2(), gemma3()};
  return kFamilies;
}

}  // namespace circuitsweep
