#include <zip.h>

#include <algorithm>
#include <cmath>
#include <format>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <utility>

#include "base/text.h"
#include "circuit/edges.h"
#include "circuit/listing.h"
#include "circuit/names.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

using Form = Listing::Form;
using Kind = Pickle::Kind;
using Value = Pickle::Value;

constexpr std::string_view kZipMagic = "PK\x03\x04";
constexpr std::string_view kPickleMagic = "\x80";
constexpr std::size_t kLongestName = 64;

// The zip archive that torch.save writes. Its one folder has data.pkl, and a file in data/ for each storage.
class Archive {
 public:
  explicit Archive(std::string_view bytes) : unread_(bytes.size()) {
    zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
    zip_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (!zip_) {
      zip_source_free(source);
      throw InputError("the archive is damaged or cut short");
    }
    if (const char* first = zip_get_name(zip_.get(), 0, 0)) folder_ = first;
    folder_.resize(folder_.find('/') + 1);
  }

  bool has(const std::string& name) const {
    return zip_name_locate(zip_.get(), (folder_ + name).c_str(), 0) >= 0;
  }

  std::string_view read(const std::string& name) {
    if (const auto found = parts_.find(name); found != parts_.end()) return found->second;
    const std::string path = folder_ + name;
    zip_stat_t entry{};
    if (zip_stat(zip_.get(), path.c_str(), 0, &entry) != 0)
      throw InputError(std::format("not a file that torch.save wrote: the archive has no {}", quote(name)));
    // torch.save does not compress, so the parts are together no longer than the file.
    if (entry.size > unread_)
      throw InputError("the archive is compressed or damaged; save it with torch.save");
    unread_ -= entry.size;
    std::string bytes(entry.size + 1, '\0');  // Reading past the end checks the CRC.
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen(zip_.get(), path.c_str(), 0),
                                                                  zip_fclose);
    if (!file || zip_fread(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) - 1 ||
        zip_fread(file.get(), &bytes.back(), 1) != 0) {
      throw InputError(std::format("{} in the archive is damaged", quote(name)));
    }
    bytes.pop_back();
    return parts_[name] = std::move(bytes);
  }

 private:
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_{nullptr, zip_discard};
  std::string folder_;
  std::size_t unread_;
  std::map<std::string, std::string> parts_;
};

double finite_or_nan(double score) { return std::isfinite(score) ? score : kNoScore; }

std::string name_of(const Value& value) {
  if (value.kind != Kind::Text || value.text.size() > kLongestName)
    throw InputError(R"(expected the names of nodes, such as "A9.9" and "MLP 0")");
  return std::string(value.text);
}

Listing removed_nodes(const Value& list) {
  Listing listing{.nodes = {.form = Form::Removed}};
  for (const Value* item : list.items) listing.nodes.items.push_back({name_of(*item)});
  return listing;
}

Listing scored_nodes(const Value& scores, const StorageReader& storage) {
  if (scores.kind != Kind::Dict) throw InputError(std::string(kBadNodeScores));
  Listing listing{.nodes = {.form = Form::NodeScores}};
  for (const auto entry : scores.items | std::views::chunk(2)) {
    const std::string name = name_of(*entry[0]);
    const Value& score = *entry[1];
    const double value =
        score.kind == Kind::Number ? score.number : tensor_values(score, name, {}, storage)[0];
    listing.nodes.items.push_back({.name = name, .score = finite_or_nan(value)});
  }
  return listing;
}

bool names_mlp_neurons(const Value* settings) {
  const Value* hook = settings ? settings->find("mlp_hook") : nullptr;
  return hook != nullptr && hook->text == "post_act";
}

// CircuitKit's {"mlp": {3: [0, 9]}, "heads": {}, "_meta": {"mlp_hook": "post_act"}}.
Listing removed_neurons(const Value& root) {
  if (!names_mlp_neurons(root.find("_meta"))) throw InputError(std::string(kOutputDimensions));
  if (const Value* heads = root.find("heads"); heads && !heads->items.empty()) {
    throw InputError(
        "also removes dimensions of the heads' outputs, but heads stay whole around a circuit of neurons; "
        "give CircuitKit's pruning `scope: mlp`");
  }
  const auto require = [](bool holds) {
    if (!holds) throw InputError(R"("mlp" must map each layer to a list of the indices of neurons)");
  };
  const Value* layers = root.find("mlp");
  require(layers != nullptr && layers->kind == Kind::Dict);
  Listing listing{.neurons = {.form = Form::Removed}};
  for (const auto entry : layers->items | std::views::chunk(2)) {
    require(entry[0]->kind == Kind::Number && entry[1]->kind == Kind::List);
    for (const Value* index : entry[1]->items) {
      // A pickle can name one long list many times.
      require(index->kind == Kind::Number && listing.neurons.items.size() < kMaxListed);
      listing.neurons.items.push_back({std::format("m{:.12g}.n{:.12g}", entry[0]->number, index->number)});
    }
  }
  return listing;
}

// The tensor has a row for each node. Under `mlp_hook: post_act` an MLP's row starts with its neurons, and
// all rows are padded to the greater of d_mlp and d_model. Otherwise the rows are d_model wide. Only a graph
// records the hook, so in NAME_scores.pt the width or the padding has to show it.
Listing scored_neurons(const Value& root, const StorageReader& storage, const ModelShape& model) {
  constexpr std::string_view kKey = "neurons_scores";
  const Graph& graph = model.graph;
  const Value* cfg = root.find("cfg");
  const std::size_t sources = graph.sources();
  const std::size_t width = std::max(graph.d_mlp, model.d_model);
  const bool has_output_width =
      tensor_shape(*root.find(kKey), kKey) == std::vector<std::size_t>{sources, 1UZ * model.d_model};
  if (cfg ? !names_mlp_neurons(cfg) : has_output_width && graph.d_mlp > model.d_model)
    throw InputError(std::string(kOutputDimensions));
  const std::vector<double> values = tensor_values(*root.find(kKey), kKey, {sources, width}, storage);
  if (!cfg && graph.d_mlp == model.d_model) {
    throw InputError(
        "does not say whether it scores the MLPs' neurons or the dimensions of their outputs, and this model "
        "has as many of each; save CircuitKit's graph with to_pt, which records `mlp_hook`");
  }
  Listing listing;
  for (int layer = 0; layer < graph.layers; ++layer) {
    const auto row = std::span(values).subspan(graph.mlp(layer) * width, width);
    if (std::ranges::any_of(row.subspan(graph.d_mlp), [](double value) { return std::abs(value) > 0; }))
      throw InputError(std::string(kOutputDimensions));
    listing.neuron_scores.emplace_back(std::from_range,
                                       row.first(graph.d_mlp) | std::views::transform(finite_or_nan));
  }
  return listing;
}

Listing graph_listing(const Value& root, const StorageReader& storage, const ModelShape& model) {
  Listing listing{.nodes = {.form = Form::Attributes}, .edges = {.form = Form::Attributes}};
  const Value* cfg = root.find("cfg");
  for (const std::string_view key : kCfgKeys) {
    const Value* setting = cfg ? cfg->find(key) : nullptr;
    if (setting && setting->kind == Kind::Number && std::isfinite(setting->number))
      listing.cfg[std::string(key)] = setting->number;
  }
  check_shape(listing, model);  // Now the model, and not the file, decides how much memory is taken.
  const Graph& graph = model.graph;
  const auto tensor = [&](std::string_view key, const std::vector<std::size_t>& shape) {
    const Value* value = root.find(key);
    if (!value) throw InputError(std::format("has no {}", quote(key)));
    return tensor_values(*value, key, shape, storage);
  };

  const std::size_t sources = graph.sources();
  const std::vector<double> kept = tensor("nodes_in_graph", {sources});
  const std::vector<double> of_nodes =
      root.find("nodes_scores") ? tensor("nodes_scores", {sources}) : std::vector(sources, kNoScore);
  for (int node = 0; node < graph.sources(); ++node)
    listing.nodes.items.push_back({node_name(graph, node), finite_or_nan(of_nodes[node]), kept[node] != 0});

  // Only the entries that are edges are read, because node-level masks also set other entries.
  const std::vector<std::size_t> shape{sources, static_cast<std::size_t>(graph.destinations())};
  const std::vector<double> scores = tensor("edges_scores", shape);
  const std::vector<double> flags = tensor("edges_in_graph", shape);
  for_each_edge(graph, [&](int source, int destination) {
    const std::size_t entry = graph.entry(source, destination);
    listing.edges.items.push_back(
        {edge_name(graph, {source, destination}), finite_or_nan(scores[entry]), flags[entry] != 0});
  });
  return listing;
}

}  // namespace

bool is_torch_file(std::string_view bytes) {
  return bytes.starts_with(kZipMagic) || bytes.starts_with(kPickleMagic);
}

Listing torch_listing(std::string_view bytes, const ModelShape& model) {
  if (bytes.starts_with(kPickleMagic))
    throw InputError("a bare pickle, or PyTorch's format from before 1.6; save it again with torch.save");
  Archive archive(bytes);
  if (archive.has("byteorder") && archive.read("byteorder") != "little")
    throw InputError("was saved on a big-endian machine");
  const auto storage = [&](std::string_view key) { return archive.read(std::format("data/{:.64}", key)); };
  return pickle_listing(archive.read("data.pkl"), storage, model);
}

Listing pickle_listing(std::string_view pickle, const StorageReader& storage, const ModelShape& model) {
  const Pickle data(pickle);
  const Value& root = data.root();
  if (root.find("neurons_scores")) return scored_neurons(root, storage, model);
  if (root.find("_meta")) return removed_neurons(root);
  if (root.kind == Kind::List) return removed_nodes(root);
  if (const Value* scores = root.find("node_scores")) return scored_nodes(*scores, storage);
  if (root.find("edges_scores")) return graph_listing(root, storage, model);
  throw InputError(
      R"(holds neither EAP-IG's "edges_scores", nor CircuitKit's "node_scores" or list of removed nodes)");
}

}  // namespace circuitsweep
