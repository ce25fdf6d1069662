#include "model/config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <numbers>
#include <ranges>
#include <string>
#include <utility>

#include "base/json.h"
#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

// These limits are above the sizes of any published model.
constexpr std::size_t kMaxConfigBytes = 4 << 20;
constexpr int kMaxLayers = 512;
constexpr int kMaxHeads = 512;
constexpr int kMaxHeadWidth = 2048;
constexpr int kMaxModelWidth = 1 << 16;
constexpr int kMaxMlpWidth = 1 << 20;
constexpr int kMaxVocab = 1 << 22;
constexpr int kMaxContext = 1 << 25;

// Unless a family obeys one of these keys, any value but null, false or an empty list or object asks for a
// model that is not implemented. Gemma-3 stores an attention cap, but transformers never applies it.
constexpr std::array kRefusedUnlessObeyed{"quantization_config", "use_bidirectional_attention",
                                          "add_cross_attention", "pruned_heads", "attn_logit_softcapping"};

// If a family does not obey a key, the key has this value whatever the file says. Any other key is null.
const ConfigValues& unobeyed_values() {
  static const ConfigValues kValues{{"use_parallel_residual", false},
                                    {"scale_attn_weights", true},
                                    {"scale_attn_by_inverse_layer_idx", false},
                                    {"use_sliding_window", true},
                                    {"max_window_layers", 0}};
  return kValues;
}
const Json kNull;

// A value in config.json, with its place for error messages. A missing value is null.
class Setting {
 public:
  Setting(const Json& value, std::string place) : value_(&value), place_(std::move(place)) {}

  bool given() const { return !value_->is_null(); }
  bool empty() const { return value_->empty() || *value_ == false; }
  Setting otherwise(const Setting& other) const { return given() ? *this : other; }

  Setting member(std::string_view key, std::string_view separator = ".") const {
    if (given() && !value_->is_object()) expected("an object");
    return {value_->contains(key) ? (*value_)[key] : kNull, std::format("{}{}{}", place_, separator, key)};
  }
  Setting element(int index, int size) const {
    if (!value_->is_array() || std::cmp_not_equal(value_->size(), size))
      expected(std::format("a list of {}", size));
    return {(*value_)[index], std::format("{}[{}]", place_, index)};
  }

  bool flag() const {
    if (!value_->is_boolean()) expected("true or false");
    return value_->get<bool>();
  }
  std::string text() const {
    if (!value_->is_string()) expected("a string");
    return value_->get<std::string>();
  }
  double positive() const {
    if (number() < 1e-30 || number() > 1e30) expected("a positive number");
    return number();
  }
  int whole(int most, int least = 1) const {
    if (number() < least || number() > most || number() != std::floor(number()))
      expected(std::format("a whole number from {} to {}", least, most));
    return static_cast<int>(number());
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError(
        std::format("{} is {:.80}: {}", place_, given() ? value_->dump() : "null or missing", cause));
  }
  [[noreturn]] void expected(std::string_view what) const { fail(std::format("expected {}", what)); }

 private:
  double number() const { return value_->is_number() ? value_->get<double>() : -HUGE_VAL; }

  const Json* value_;
  std::string place_;
};

const Family& find_family(const Setting& model_type) {
  const auto family = std::ranges::find(families(), model_type.text(), &Family::model_type);
  if (family != families().end()) return *family;
  model_type.fail(std::format("not implemented; the families are {}",
                              join(families() | std::views::transform(&Family::model_type), ", ")));
}

// config.json as its family reads it.
class Settings {
 public:
  explicit Settings(const std::filesystem::path& file)
      : origin_(file.string()),
        file_(read_json(file, kMaxConfigBytes)),
        family_(&find_family(written("model_type"))) {}

  const Family& family() const { return *family_; }
  bool obeys(std::string_view key) const { return family_->defaults.contains(key); }
  Setting written(std::string_view key) const { return Setting(file_, origin_).member(key, ": "); }

  // The value of a key, given in Llama's spelling. A missing key takes its default, but a null does not.
  Setting operator[](std::string_view key) const {
    const std::string_view spelt = family_->spellings.contains(key) ? family_->spellings.at(key) : key;
    if (obeys(key) && file_.contains(spelt)) return written(spelt);
    const ConfigValues& values = obeys(key) ? family_->defaults : unobeyed_values();
    return {values.contains(key) ? values.at(key) : kNull, std::format("{}: {}", origin_, spelt)};
  }

 private:
  std::string origin_;
  Json file_;
  const Family* family_;
};

void read_sizes(const Settings& settings, Architecture& model) {
  model.layers = settings["num_hidden_layers"].whole(kMaxLayers);
  model.d_model = settings["hidden_size"].whole(kMaxModelWidth);
  model.vocab = settings["vocab_size"].whole(kMaxVocab);
  model.context = settings["max_position_embeddings"].whole(kMaxContext);
  const Setting d_mlp = settings["intermediate_size"];
  model.d_mlp = d_mlp.given() ? d_mlp.whole(kMaxMlpWidth) : 4 * model.d_model;

  const Setting heads = settings["num_attention_heads"];
  model.heads = heads.whole(kMaxHeads);
  model.kv_heads = settings["num_key_value_heads"].otherwise(heads).whole(kMaxHeads);
  if (model.heads % model.kv_heads != 0)
    settings["num_key_value_heads"].expected(std::format("a divisor of the {} heads", model.heads));

  const Setting d_head = settings["head_dim"];
  model.d_head = d_head.given() ? d_head.whole(kMaxHeadWidth) : model.d_model / model.heads;
  if (!d_head.given() && (model.d_model % model.heads != 0 || model.d_head > kMaxHeadWidth))
    heads.expected(std::format("it to divide {} into heads at most {} wide", model.d_model, kMaxHeadWidth));
}

Activation read_activation(const Settings& settings) {
  const Setting setting = settings["hidden_act"];
  const std::string name = setting.text();
  if (name == "gelu") return settings.family().gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") return Activation::GeluTanh;
  if (name == "silu" || name == "swish") return Activation::Silu;
  setting.fail("not implemented; the activations are gelu, gelu_new, gelu_pytorch_tanh, gelu_fast and silu");
}

// Llama 3 stretches long wavelengths, keeps short wavelengths, and blends the two rules in between.
double llama3_frequency(double frequency, const Setting& rope) {
  const double low = rope.member("low_freq_factor").positive();
  const double high = rope.member("high_freq_factor").positive();
  if (high <= low) rope.member("high_freq_factor").expected("more than low_freq_factor");
  const double turns =
      rope.member("original_max_position_embeddings").positive() * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return std::lerp(frequency / rope.member("factor").positive(), frequency, kept);
}

double scaled_frequency(double frequency, const Setting& rope) {
  const Setting kind = rope.member("rope_type").otherwise(rope.member("type"));
  if (!kind.given() || kind.text() == "default") return frequency;
  if (kind.text() == "linear") return frequency / rope.member("factor").positive();
  if (kind.text() == "llama3") return llama3_frequency(frequency, rope);
  kind.fail("not implemented; the rotary scalings are default, linear and llama3");
}

std::vector<double> rotary_frequencies(const Settings& settings, int d_head, bool sliding) {
  // transformers 5 writes rope_parameters, while transformers 4 wrote rope_scaling and top-level keys.
  // Gemma-3's sliding layers have separate parameters, to which rope_scaling does not apply.
  const bool two_bases = settings.obeys("rope_local_base_freq");
  const bool local = two_bases && sliding;
  Setting rope = settings.written("rope_parameters");
  if (two_bases) {
    if (rope.member("rope_theta").given()) rope.expected("full_attention and sliding_attention");
    rope = rope.member(local ? "sliding_attention" : "full_attention");
  } else if (rope.member("full_attention").given()) {
    rope.fail("parameters for each kind of layer are not implemented for this family");
  }
  Setting base = settings[local ? "rope_local_base_freq" : "rope_theta"];
  if (two_bases) base = rope.member("rope_theta").otherwise(base);
  if (!local && !settings.written("rope_scaling").empty()) rope = settings.written("rope_scaling");
  const double theta = rope.member("rope_theta").otherwise(base).positive();

  constexpr std::string_view kPartial = "partial_rotary_factor";
  const bool partial = settings.obeys(kPartial);
  const Setting rotated =
      rope.member(kPartial).otherwise(partial ? settings[kPartial] : settings.written(kPartial));
  const double fraction = rotated.given() ? rotated.positive() : 1;
  if (fraction > 1 || (!partial && fraction != 1)) rotated.fail("not implemented for this family");
  const int width = static_cast<int>(d_head * fraction);
  if (width == 0 || width % 2 != 0)
    rotated.otherwise(settings["hidden_size"])
        .fail(std::format("{} elements of a head cannot be rotated in pairs", width));

  std::vector<double> frequencies(width / 2);
  for (int j = 0; j < width / 2; ++j)
    frequencies[j] = scaled_frequency(std::pow(theta, -2.0 * j / width), rope);
  return frequencies;
}

int read_window(const Settings& settings, int layer, int layers) {
  const Setting size = settings["sliding_window"];
  const int window = settings["use_sliding_window"].flag() && size.given() ? size.whole(kMaxContext) : 0;
  if (settings["layer_types"].given()) {
    const Setting kind = settings["layer_types"].element(layer, layers);
    if (kind.text() == "full_attention") return 0;
    if (kind.text() != "sliding_attention") kind.expected("full_attention or sliding_attention");
    if (window == 0) kind.fail("no sliding_window is in use");
    return window;
  }
  const Setting period = settings["sliding_window_pattern"];
  if (period.given() && (layer + 1) % period.whole(kMaxLayers) == 0) return 0;
  return layer >= settings["max_window_layers"].whole(kMaxContext, 0) ? window : 0;
}

AttentionLayer read_attention(const Settings& settings, const Architecture& model, int layer) {
  AttentionLayer attention{.window = read_window(settings, layer, model.layers)};
  const Setting scalar = settings["query_pre_attn_scalar"];
  if (settings["scale_attn_weights"].flag())
    attention.scale = 1 / std::sqrt(scalar.given() ? scalar.positive() : model.d_head);
  if (settings["scale_attn_by_inverse_layer_idx"].flag()) attention.scale /= layer + 1;
  if (!model.learned_positions)
    attention.rotary_frequencies = rotary_frequencies(settings, model.d_head, attention.window > 0);
  return attention;
}

Architecture read_architecture(const Settings& settings) {
  const Family& family = settings.family();
  const auto has = [&](Parameter parameter) { return family.names.modules.contains(parameter); };
  const auto cap = [&](std::string_view key) { return settings[key].given() ? settings[key].positive() : 0; };
  Architecture model{.family = std::string(family.model_type),
                     .norm = family.norm,
                     .norm_eps = settings["rms_norm_eps"].positive(),
                     .activation = read_activation(settings),
                     .gated_mlp = has(Parameter::Gate),
                     .learned_positions = has(Parameter::Positions),
                     .parallel_block = settings["use_parallel_residual"].flag(),
                     .post_norms = has(Parameter::PostAttentionNorm),
                     .qk_norm = has(Parameter::QueryNorm),
                     .tied_embeddings = settings["tie_word_embeddings"].flag(),
                     .attention_cap = cap("attn_logit_softcapping"),
                     .logit_cap = cap("final_logit_softcapping")};
  read_sizes(settings, model);
  if (family.scales_embeddings) model.embedding_scale = std::sqrt(model.d_model);
  for (int layer = 0; layer < model.layers; ++layer)
    model.attention.push_back(read_attention(settings, model, layer));
  return model;
}

void check_no_adapter(const std::filesystem::path& folder) {
  for (const std::string_view name :
       std::to_array<std::string_view>({kAdapterConfig, "adapter_model.safetensors", "adapter_model.bin"})) {
    if (std::filesystem::exists(folder / name)) refuse_adapter(folder.string(), name);
  }
}

}  // namespace

void refuse_adapter(std::string_view model, std::string_view file) {
  throw InputError(
      std::format("{}: has {}, and LoRA adapters are not read; merge the adapter with PEFT's "
                  "merge_and_unload, and save the model in a folder of its own",
                  model, file));
}

Config read_config(const std::filesystem::path& file) {
  check_no_adapter(file.parent_path());
  const Settings settings(file);
  for (const std::string_view key : kRefusedUnlessObeyed) {
    if (!settings.obeys(key) && !settings.written(key).empty()) settings.written(key).fail("not implemented");
  }
  if (const Setting causal = settings.written("is_causal"); causal.given() && !causal.flag())
    causal.fail("not implemented");

  const auto bias = [&](std::string_view key) {
    return settings[key].given() ? settings[key].flag() : settings.family().norm == Norm::Layer;
  };
  Config config{.model = {.architecture = read_architecture(settings)}, .family = &settings.family()};
  config.attention_bias = bias("attention_bias");
  config.mlp_bias = bias("mlp_bias");
  // Small models often keep their class's default BOS, even if it lies past the end of their vocabulary.
  if (const Setting bos = settings["bos_token_id"]; bos.given()) {
    const Token token = bos.whole(kMaxVocab, -1);
    if (token >= 0 && token < config.model.architecture.vocab) config.model.bos_token = token;
  }
  return config;
}

ModelConfig read_model_config(const std::filesystem::path& folder) {
  return read_config(folder / "config.json").model;
}

}  // namespace circuitsweep
