#include "model/family.h"

namespace circuitsweep {
namespace {

using enum Parameter;

WeightNames llama_names() {
  return {.root = "model.",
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
                      {Down, "mlp.down_proj"}}};
}

WeightNames with_qk_norms(WeightNames names) {
  names.modules[QueryNorm] = "self_attn.q_norm";
  names.modules[KeyNorm] = "self_attn.k_norm";
  return names;
}

WeightNames with_post_norms(WeightNames names) {
  names.modules[PostAttentionNorm] = "post_attention_layernorm";
  names.modules[MlpNorm] = "pre_feedforward_layernorm";
  names.modules[PostMlpNorm] = "post_feedforward_layernorm";
  return names;
}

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
          .settings = R"({"vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_head": 12, "n_inner": null,
              "n_positions": 1024, "layer_norm_epsilon": 1e-5, "activation_function": "gelu_new",
              "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false,
              "tie_word_embeddings": true, "bos_token_id": 50256})",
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
          .settings = R"({"vocab_size": 50432, "hidden_size": 6144, "num_hidden_layers": 44,
              "num_attention_heads": 64, "intermediate_size": 24576, "max_position_embeddings": 2048,
              "layer_norm_eps": 1e-5, "hidden_act": "gelu", "rotary_emb_base": 1e4, "rotary_pct": 0.25,
              "use_parallel_residual": true, "attention_bias": true, "tie_word_embeddings": false,
              "bos_token_id": 0})",
          .spellings = {{"rms_norm_eps", "layer_norm_eps"},
                        {"rope_theta", "rotary_emb_base"},
                        {"partial_rotary_factor", "rotary_pct"}}};
}

}  // namespace

const std::string_view kCommonSettings = R"({"num_key_value_heads": null, "head_dim": null,
    "attention_bias": null, "mlp_bias": null, "use_parallel_residual": false, "partial_rotary_factor": 1,
    "rope_local_base_freq": null, "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false,
    "query_pre_attn_scalar": null, "attn_logit_softcapping": null, "final_logit_softcapping": null,
    "layer_types": null, "sliding_window": null, "use_sliding_window": true, "max_window_layers": 0,
    "sliding_window_pattern": null})";

const std::vector<Family>& families() {
  static const std::vector<Family> kFamilies{
      gpt2(),
      gpt_neox(),
      {.model_type = "llama",
       .names = llama_names(),
       .settings = R"({"vocab_size": 32000, "hidden_size": 4096, "num_hidden_layers": 32,
           "num_attention_heads": 32, "num_key_value_heads": null, "head_dim": null,
           "intermediate_size": 11008, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6,
           "hidden_act": "silu", "rope_theta": 1e4, "attention_bias": false, "mlp_bias": false,
           "tie_word_embeddings": false, "bos_token_id": 1})"},
      {.model_type = "mistral",
       .names = llama_names(),
       .settings = R"({"vocab_size": 32000, "hidden_size": 4096, "num_hidden_layers": 32,
           "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": null, "intermediate_size": 14336,
           "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "hidden_act": "silu", "rope_theta": 1e4,
           "sliding_window": 4096, "layer_types": null, "tie_word_embeddings": false, "bos_token_id": 1})"},
      {.model_type = "qwen2",
       .names = llama_names(),
       .settings = R"({"vocab_size": 151936, "hidden_size": 4096, "num_hidden_layers": 32,
           "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": null, "intermediate_size": 22016,
           "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "hidden_act": "silu", "rope_theta": 1e4,
           "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28, "layer_types": null,
           "tie_word_embeddings": false, "bos_token_id": null})",
       .qkv_bias = true},
      {.model_type = "qwen3",
       .names = with_qk_norms(llama_names()),
       .settings = R"({"vocab_size": 151936, "hidden_size": 4096, "num_hidden_layers": 32,
           "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128, "intermediate_size": 22016,
           "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "hidden_act": "silu", "rope_theta": 1e4,
           "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28, "layer_types": null,
           "attention_bias": false, "tie_word_embeddings": false, "bos_token_id": null})"},
      {.model_type = "gemma",
       .names = llama_names(),
       .settings = R"({"vocab_size": 256000, "hidden_size": 3072, "num_hidden_layers": 28,
           "num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 256, "intermediate_size": 24576,
           "max_position_embeddings": 8192, "rms_norm_eps": 1e-6, "hidden_act": "gelu_pytorch_tanh",
           "rope_theta": 1e4, "attention_bias": false, "tie_word_embeddings": true, "bos_token_id": 2})",
       .gemma = true},
      {.model_type = "gemma2",
       .names = with_post_norms(llama_names()),
       .settings = R"({"vocab_size": 256000, "hidden_size": 2304, "num_hidden_layers": 26,
           "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "intermediate_size": 9216,
           "max_position_embeddings": 8192, "rms_norm_eps": 1e-6, "hidden_activation": "gelu_pytorch_tanh",
           "rope_theta": 1e4, "query_pre_attn_scalar": 256, "attn_logit_softcapping": 50,
           "final_logit_softcapping": 30, "sliding_window": 4096, "sliding_window_pattern": 2,
           "layer_types": null, "attention_bias": false, "tie_word_embeddings": true, "bos_token_id": 2})",
       .spellings = {{"hidden_act", "hidden_activation"}},
       .gemma = true},
      {.model_type = "gemma3_text",
       .names = with_qk_norms(with_post_norms(llama_names())),
       .settings = R"({"vocab_size": 262208, "hidden_size": 2304, "num_hidden_layers": 26,
           "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "intermediate_size": 9216,
           "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "hidden_activation": "gelu_pytorch_tanh",
           "rope_theta": 1e6, "rope_local_base_freq": 1e4, "query_pre_attn_scalar": 256,
           "final_logit_softcapping": null, "sliding_window": 4096, "sliding_window_pattern": 6,
           "layer_types": null, "attention_bias": false, "tie_word_embeddings": true, "bos_token_id": 2})",
       .spellings = {{"hidden_act", "hidden_activation"}},
       .gemma = true}};
  return kFamilies;
}

}  // namespace circuitsweep
