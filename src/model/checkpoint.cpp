#include "circuitsweep/checkpoint.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <array>
#include <format>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "model/config.h"
#include "model/safetensors.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

using enum Parameter;
using Shape = std::vector<std::int64_t>;

// Masks and rotary tables that older checkpoints keep in their layers.
constexpr std::array kBuffers{".attn.bias", ".attention.bias", ".masked_bias", ".rotary_emb.inv_freq"};

bool in_layer(Parameter parameter) { return parameter >= AttentionNorm; }
bool is_qkv(Parameter parameter) { return parameter == Query || parameter == Key || parameter == Value; }

std::optional<at::ScalarType> scalar_type(std::string_view dtype) {
  if (dtype == "F32") return at::kFloat;
  if (dtype == "BF16") return at::kBFloat16;
  if (dtype == "F16") return at::kHalf;
  return std::nullopt;
}

Shape weight_shape(const Architecture& model, Parameter parameter) {
  const int queries = model.heads * model.d_head;
  const int keys = model.kv_heads * model.d_head;
  switch (parameter) {
    case Embedding:
    case Unembedding:
      return {model.vocab, model.d_model};
    case Positions:
      return {model.context, model.d_model};
    case Query:
      return {queries, model.d_model};
    case Key:
    case Value:
      return {keys, model.d_model};
    case QueryNorm:
    case KeyNorm:
      return {model.d_head};
    case Output:
      return {model.d_model, queries};
    case Gate:
    case Up:
      return {model.d_mlp, model.d_model};
    case Down:
      return {model.d_model, model.d_mlp};
    case FinalNorm:
    case AttentionNorm:
    case PostAttentionNorm:
    case MlpNorm:
    case PostMlpNorm:
      return {model.d_model};
  }
  std::unreachable();
}

bool has_bias(const Config& config, Parameter parameter) {
  if (is_qkv(parameter)) return config.attention_bias || config.family->qkv_bias;
  if (parameter == Output) return config.attention_bias;
  if (parameter == Gate || parameter == Up || parameter == Down) return config.mlp_bias;
  return config.family->norm == Norm::Layer && weight_shape(config.model.architecture, parameter).size() == 1;
}

std::vector<fs::path> find_weight_files(const fs::path& folder) {
  if (fs::exists(folder / kWeightsFile)) return {folder / kWeightsFile};
  if (!fs::exists(folder / kWeightsIndex)) {
    throw InputError(
        std::format("{}: has neither {} nor {}; transformers' save_pretrained converts .bin weights",
                    folder.string(), kWeightsFile, kWeightsIndex));
  }
  const auto in_folder = [&](const std::string& name) { return folder / name; };
  return {std::from_range, read_shard_names(folder / kWeightsIndex) | std::views::transform(in_folder)};
}

// The tensors of all files, by name. The family's root is removed from each name.
StoredTensors read_headers(const std::vector<fs::path>& files, std::string_view root) {
  StoredTensors tensors;
  for (const fs::path& file : files) {
    for (auto& [name, tensor] : read_safetensors_header(file)) {
      if (!tensors.emplace(name.substr(name.starts_with(root) ? root.size() : 0), std::move(tensor)).second)
        throw InputError(std::format("{}: tensor {} is stored twice", file.string(), quote(name)));
    }
  }
  return tensors;
}

at::Tensor load(const StoredTensor& stored) {
  const at::ScalarType type = scalar_type(stored.dtype).value_or(at::kFloat);
  const std::shared_ptr<std::byte> pages = map_tensor(stored);
  at::Tensor bytes =
      at::from_blob(pages.get(), {static_cast<std::int64_t>(stored.bytes)}, [pages](void*) {}, at::kByte);
  if (stored.offset % at::elementSize(type) != 0) bytes = bytes.clone();
  return bytes.view(type).view(stored.shape);
}

}  // namespace

struct Checkpoint::State {
  enum class Part { Weight, Bias };

  fs::path folder;
  Config config;
  std::vector<fs::path> weight_files;
  StoredTensors tensors;
  std::map<std::tuple<Parameter, int, Part>, std::string> names;  // The tensor of each parameter, by layer.

  explicit State(const fs::path& path)
      : folder(path),
        config(read_config(path / "config.json")),
        weight_files(find_weight_files(path)),
        tensors(read_headers(weight_files, config.family->names.root)) {
    for (const auto& [parameter, module] : config.family->names.modules) {
      if (parameter == Unembedding) {
        find_unembedding(module);
      } else if (in_layer(parameter)) {
        for (int layer = 0; layer < config.model.architecture.layers; ++layer)
          find(parameter, layer, std::format("{}{}.{}", config.family->names.layers, layer, module));
      } else {
        find(parameter, 0, std::string(module));
      }
    }
    refuse_unused();
  }

  // As in transformers, a stored unembedding is used even where the config ties it.
  void find_unembedding(std::string_view family_name) {
    const std::string module(tensors.contains("lm_head.weight") ? "lm_head" : family_name);
    bool& tied = config.model.architecture.tied_embeddings;
    tied = tied && !tensors.contains(module + ".weight");
    find(Unembedding, 0, tied ? std::string(config.family->names.modules.at(Embedding)) : module);
  }

  void find(Parameter parameter, int layer, const std::string& module) {
    Shape shape = weight_shape(config.model.architecture, parameter);
    if (is_qkv(parameter) && config.family->names.qkv != QkvLayout::Separate) shape[0] *= 3;
    if (has_bias(config, parameter))
      names[{parameter, layer, Part::Bias}] = checked(module + ".bias", {shape[0]});
    if (config.family->names.transposed && in_layer(parameter)) std::ranges::reverse(shape);
    names[{parameter, layer, Part::Weight}] = checked(module + ".weight", shape);
  }

  std::string checked(const std::string& name, const Shape& shape) const {
    const auto found = tensors.find(name);
    if (found == tensors.end())
      throw InputError(
          std::format("{}: the weights lack {}, which config.json calls for", folder.string(), name));
    const StoredTensor& stored = found->second;
    const std::string place = std::format("{}: {}", stored.file.string(), name);
    if (!scalar_type(stored.dtype))
      throw InputError(std::format("{} is {}; weights must be F32, BF16 or F16", place, stored.dtype));
    if (stored.shape != shape)
      throw InputError(
          std::format("{} has shape {}, but config.json calls for {}", place, stored.shape, shape));
    return name;
  }

  // Ignoring an adapter, a quantisation scale or a bias would silently compute another model.
  void refuse_unused() const {
    const std::set<std::string_view> used(std::from_range, std::views::values(names));
    for (const auto& [name, stored] : tensors) {
      const bool buffer = std::ranges::any_of(kBuffers, [&](const char* end) { return name.ends_with(end); });
      const bool computes = name.starts_with(config.family->names.layers) || name.starts_with("lm_head.");
      if (computes && !buffer && !used.contains(name)) {
        throw InputError(std::format("{}: tensor {} has no place in the model that config.json describes",
                                     stored.file.string(), quote(name)));
      }
    }
  }

  at::Tensor read(Parameter parameter, int layer, Part part) const {
    const auto name = names.find({parameter, in_layer(parameter) ? layer : 0, part});
    if (name == names.end()) return {};
    const WeightNames& layout = config.family->names;
    at::Tensor tensor = load(tensors.at(name->second));
    if (layout.transposed && in_layer(parameter)) tensor = tensor.t();
    if (is_qkv(parameter) && layout.qkv != QkvLayout::Separate) {
      const int runs = layout.qkv == QkvLayout::Interleaved ? config.model.architecture.heads : 1;
      const int third = std::to_underlying(parameter) - std::to_underlying(Query);
      tensor = tensor.unflatten(0, {runs, 3, -1}).select(1, third).flatten(0, 1);
    }
    const bool norm = part == Part::Weight && tensor.dim() == 1;
    return norm && config.family->norms_add_one ? tensor.to(at::kFloat).add(1) : tensor;
  }
};

Checkpoint::Checkpoint(const fs::path& folder) : state_(std::make_shared<const State>(folder)) {}

const Architecture& Checkpoint::architecture() const { return state_->config.model.architecture; }

std::optional<Token> Checkpoint::bos_token() const { return state_->config.model.bos_token; }

std::vector<fs::path> Checkpoint::files() const {
  std::vector<fs::path> files = state_->weight_files;
  files.insert(files.begin(), state_->folder / "config.json");
  return files;
}

at::Tensor Checkpoint::weight(Parameter parameter, int layer) const {
  return state_->read(parameter, layer, State::Part::Weight);
}

at::Tensor Checkpoint::bias(Parameter parameter, int layer) const {
  return state_->read(parameter, layer, State::Part::Bias);
}

}  // namespace circuitsweep
