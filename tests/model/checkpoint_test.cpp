#include "circuitsweep/checkpoint.h"

#include <ATen/core/Tensor.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#include "base/files.h"
#include "base/json.h"
#include "base/random.h"
#include "support/support.h"
#include "support/tiny.h"

namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::size_t kLimit = 1 << 24;

// A copy of a tiny checkpoint, taken apart so that a test can damage it.
struct Copy {
  TemporaryFolder folder;
  Json config;
  Json header;
  std::string data;

  explicit Copy(std::string_view family) : config(read_json(tiny_folder(family) / "config.json", kLimit)) {
    const std::string bytes = read_file(tiny_folder(family) / "model.safetensors", kLimit);
    std::uint64_t length = 0;
    std::memcpy(&length, bytes.data(), sizeof length);
    header = parse_json(bytes.substr(sizeof length, length), family);
    data = bytes.substr(sizeof length + length);
  }

  void add_tensor(const std::string& name, const char* dtype, const Json& shape, std::size_t bytes) {
    header[name] = {{"dtype", dtype}, {"shape", shape}, {"data_offsets", {data.size(), data.size() + bytes}}};
    data.append(bytes, '\0');
  }

  std::string weights(std::size_t misalignment = 0) const {
    std::string text = header.dump();
    text.append(8 - text.size() % 8 + misalignment, ' ');
    const std::uint64_t length = text.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text + data;
  }

  Checkpoint open(const std::string& bytes) const {
    folder.write("config.json", config.dump());
    folder.write("model.safetensors", bytes);
    return Checkpoint(folder.path());
  }
  std::string error(const std::string& bytes) const {
    return input_error([&] { open(bytes); });
  }
};

Architecture architecture_of(std::string_view config) {
  const TemporaryFolder folder;
  folder.write("config.json", config);
  return read_model_config(folder.path()).architecture;
}

std::vector<int> windows(std::string_view config) {
  const Architecture model = architecture_of(config);
  std::vector<int> sizes(model.layers);
  std::ranges::transform(model.attention, sizes.begin(), &AttentionLayer::window);
  return sizes;
}

// The fixtures are in transformers 5's spelling, and are checked against its logits.
TEST(Config, TheOlderSpellingGivesTheSameAttention) {
  for (const auto& [family, older] : std::initializer_list<std::pair<const char*, const char*>>{
           {"gpt_neox", R"({"rotary_emb_base": 100, "rotary_pct": 0.5})"},
           {"llama", R"({"rope_theta": 100, "rope_scaling": {"rope_type": "llama3", "factor": 8,
               "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 32}})"},
           {"mistral", R"({"rope_theta": 200, "rope_scaling": {"type": "linear", "factor": 2}})"},
           {"qwen2", R"({"rope_theta": 1000, "rope_scaling": null})"},
           {"gemma2", R"({"rope_theta": 400})"},
           {"gemma3_text", R"({"rope_theta": 1000, "rope_local_base_freq": 50, "sliding_window_pattern": 2,
               "rope_scaling": {"rope_type": "linear", "factor": 4}})"}}) {
    Json config = read_json(tiny_folder(family) / "config.json", kLimit);
    config.erase("rope_parameters");
    config.erase("layer_types");
    config.update(parse_json(older, family));
    const Architecture expected = Checkpoint(tiny_folder(family)).architecture();
    const Architecture actual = architecture_of(config.dump());
    for (int layer = 0; layer < expected.layers; ++layer) {
      EXPECT_EQ(actual.attention[layer].rotary_frequencies, expected.attention[layer].rotary_frequencies)
          << family;
      EXPECT_EQ(actual.attention[layer].window, expected.attention[layer].window) << family;
    }
  }
}

TEST(Config, AMissingKeyTakesItsDefaultAndANullDoesNot) {
  const Architecture gpt2 = architecture_of(R"({"model_type": "gpt2"})");
  EXPECT_EQ(std::vector({gpt2.layers, gpt2.d_head, gpt2.d_mlp, gpt2.context}),
            std::vector({12, 64, 3072, 1024}));
  EXPECT_EQ(architecture_of(R"({"model_type": "mistral"})").kv_heads, 8);
  EXPECT_EQ(architecture_of(R"({"model_type": "mistral", "num_key_value_heads": null})").kv_heads, 32);
  EXPECT_EQ(architecture_of(R"({"model_type": "gemma2"})").logit_cap, 30);
  EXPECT_EQ(architecture_of(R"({"model_type": "gemma2", "final_logit_softcapping": null})").logit_cap, 0);
  EXPECT_EQ(windows(R"({"model_type": "gemma3_text", "num_hidden_layers": 7, "sliding_window": 9})"),
            std::vector({9, 9, 9, 9, 9, 0, 9}));
  EXPECT_EQ(
      windows(
          R"({"model_type": "qwen2", "num_hidden_layers": 1, "sliding_window": 9, "max_window_layers": 0})"),
      std::vector({0}));
}

TEST(Config, GemmaUsesTheTanhGeluAndAnExactScale) {
  const Architecture gemma =
      architecture_of(R"({"model_type": "gemma", "hidden_act": "gelu", "hidden_size": 2048})");
  EXPECT_EQ(gemma.activation, Activation::GeluTanh);
  EXPECT_EQ(gemma.embedding_scale, std::sqrt(2048.0));
}

TEST(Config, RefusesByName) {
  for (const auto& [config, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"([])", "expected an object"},
           {R"({})", "model_type is null or missing"},
           {R"({"model_type": "mamba"})", "model_type is \"mamba\": not implemented"},
           {R"({"model_type": "llama", "quantization_config": {"bits": 4}})", "quantization_config"},
           {R"({"model_type": "llama", "rope_scaling": {"type": "yarn"}})", "rope_scaling.type is \"yarn\""},
           {R"({"model_type": "llama", "rope_scaling": {"type": "linear"}})", "rope_scaling.factor"},
           {R"({"model_type": "llama", "partial_rotary_factor": 0.5})", "partial_rotary_factor"},
           {R"({"model_type": "llama", "hidden_act": "relu"})", "hidden_act is \"relu\""},
           {R"({"model_type": "llama", "num_key_value_heads": 5})", "a divisor of the 32 heads"},
           {R"({"model_type": "llama", "num_hidden_layers": 1e12})", "num_hidden_layers"},
           {R"({"model_type": "llama", "is_causal": false})", "is_causal"},
           {R"({"model_type": "gpt2", "n_head": 7})", "n_head is 7"},
           {R"({"model_type": "gpt2", "add_cross_attention": true})", "add_cross_attention"},
           {R"({"model_type": "gemma2", "layer_types": ["full_attention"]})", "a list of 26"},
           {R"({"model_type": "gemma3_text", "attn_logit_softcapping": 50})", "attn_logit_softcapping"},
           {R"({"model_type": "gemma3_text", "use_bidirectional_attention": true})", "use_bidirectional"}}) {
    EXPECT_THAT(input_error([&] { architecture_of(config); }),
                AllOf(HasSubstr("config.json"), HasSubstr(cause)));
  }
}

TEST(Checkpoint, ListsItsShardsAndKeepsTheStoredType) {
  const Checkpoint sharded(tiny_folder("llama"));
  EXPECT_GT(sharded.files().size(), 2);
  EXPECT_EQ(sharded.bos_token(), kTinyBos);
  EXPECT_FALSE(sharded.weight(Parameter::Positions).defined());
  EXPECT_EQ(Checkpoint(tiny_folder("qwen2")).weight(Parameter::Up).scalar_type(), at::kBFloat16);
  EXPECT_EQ(Checkpoint(tiny_folder("gpt_neox")).weight(Parameter::Key).scalar_type(), at::kHalf);
}

TEST(Checkpoint, ReadsAnUnalignedBaseModelWithMaskBuffers) {
  Copy copy("gpt2");
  Json bare;
  for (const auto& [name, entry] : copy.header.items()) bare[name.substr(name.find('.') + 1)] = entry;
  copy.header = bare;
  copy.add_tensor("h.0.attn.bias", "BOOL", {1, 1, 3, 3}, 9);
  const at::Tensor value = copy.open(copy.weights(1)).weight(Parameter::Value, 2);
  EXPECT_TRUE(value.equal(Checkpoint(tiny_folder("gpt2")).weight(Parameter::Value, 2)));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(value.data_ptr()) % sizeof(float), 0);
}

TEST(Checkpoint, AStoredUnembeddingUntiesTheModel) {
  Copy copy("qwen3");
  EXPECT_TRUE(copy.open(copy.weights()).architecture().tied_embeddings);
  copy.add_tensor("lm_head.weight", "F16", {kTinyVocab, 32}, kTinyVocab * 32 * 2);
  const Checkpoint checkpoint = copy.open(copy.weights());
  EXPECT_FALSE(checkpoint.architecture().tied_embeddings);
  EXPECT_EQ(checkpoint.weight(Parameter::Unembedding).count_nonzero().item<int>(), 0);
}

TEST(Checkpoint, ATensorsPagesAreMappedOnlyWhileItLives) {
  const Copy copy("mistral");
  const Checkpoint checkpoint = copy.open(copy.weights());
  const auto mapped = HasSubstr(copy.folder.path().filename() / "model.safetensors");
  at::Tensor tensor = checkpoint.weight(Parameter::Embedding);
  EXPECT_THAT(read_file("/proc/self/maps", kLimit), mapped);
  tensor.reset();
  EXPECT_THAT(read_file("/proc/self/maps", kLimit), Not(mapped));

  fs::resize_file(checkpoint.files().back(), 100);
  EXPECT_THAT(input_error([&] { checkpoint.weight(Parameter::Embedding); }), HasSubstr("truncated"));
}

TEST(Checkpoint, RefusesDamagedFiles) {
  const Copy copy("mistral");
  const std::string whole = copy.weights();
  EXPECT_THAT(copy.error(whole.substr(0, 5)), HasSubstr("no header"));
  EXPECT_THAT(copy.error(whole.substr(0, 100)), HasSubstr("truncated within its header"));
  EXPECT_THAT(copy.error(whole.substr(0, whole.size() - 1)), HasSubstr("model.safetensors: truncated"));
  EXPECT_THAT(copy.error(whole + "x"), HasSubstr("too long"));
  EXPECT_THAT(copy.error("<!DOCTYPE html>"), HasSubstr("past the limit"));
  EXPECT_THAT(copy.error("version of a pointer"), HasSubstr("Git LFS"));
  fs::remove(copy.folder.path() / "model.safetensors");
  EXPECT_THAT(input_error([&] { Checkpoint{copy.folder.path()}; }), HasSubstr("has neither"));
}

TEST(Checkpoint, RefusesBadTensors) {
  for (const auto& [change, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"({"dtype": "I32"})", "must be F32, BF16 or F16"},
           {R"({"dtype": "F4"})", "not implemented"},
           {R"({"shape": [-32]})", "needs a dtype"},
           {R"({"shape": [4, 8]})", "has shape [4, 8], but config.json calls for [32]"},
           {R"({"shape": [4611686018427387936]})", "does not match its data_offsets"},
           {R"({"data_offsets": [128, 0]})", "does not match its data_offsets"},
           {R"({"data_offsets": [0, 128]})", "does not start where"}}) {
    Copy copy("mistral");
    copy.header["model.norm.weight"].update(parse_json(change, "test"));
    EXPECT_THAT(copy.error(copy.weights()), HasSubstr(cause));
  }
}

TEST(Checkpoint, RefusesWeightsThatTheConfigDoesNotDescribe) {
  Copy copy("gemma2");
  copy.config["attention_bias"] = false;
  EXPECT_THAT(copy.error(copy.weights()), HasSubstr("k_proj.bias\" has no place"));
  copy.config["tie_word_embeddings"] = false;
  EXPECT_THAT(copy.error(copy.weights()), HasSubstr("lack lm_head.weight"));
}

// Replaces or removes one value, at any depth.
void mutate(Json& json, Random& random) {
  static const Json kValues = parse_json(R"([null, true, false, 0, 1, 3, -1, 0.5, 1e300, 2147483648,
      18446744073709551615, "", "F16", "linear", "llama3", "llama", [], [0], [[]], {}, {"factor": 0}])",
                                         "values");
  if (json.is_structured() && !json.empty() && random.below(20) > 0) {
    const auto child = std::next(json.begin(), static_cast<std::ptrdiff_t>(random.below(json.size())));
    if (random.below(8) > 0) {
      mutate(*child, random);
    } else {
      json.erase(child);
    }
  } else {
    json = kValues[random.below(kValues.size())];
  }
}

TEST(Checkpoint, AMutatedFolderIsRefusedOrReadable) {
  Random random(0);
  int refused = 0;
  constexpr int kRounds = 1200;
  for (int round = 0; round < kRounds; ++round) {
    Copy copy(std::array{"gpt2", "gpt_neox", "qwen2", "gemma3_text"}[round % 4]);
    if (round % 3 < 2) mutate(round % 3 == 0 ? copy.config : copy.header, random);
    std::string bytes = copy.weights();
    if (round % 3 == 2)
      bytes[random.below(bytes.size() - copy.data.size())] ^= static_cast<char>(1 << random.below(8));
    // Any other exception fails the test.
    const std::string error = input_error([&] {
      const Checkpoint checkpoint = copy.open(bytes);
      const Architecture& model = checkpoint.architecture();
      const at::Tensor key = checkpoint.weight(Parameter::Key, model.layers - 1).clone();
      EXPECT_EQ(key.numel(), model.kv_heads * model.d_head * model.d_model);
    });
    refused += static_cast<int>(error.starts_with(copy.folder.path().string()));
  }
  EXPECT_GT(refused, kRounds / 2);
  EXPECT_LT(refused, kRounds);
}

}  // namespace
}  // namespace circuitsweep::testing
