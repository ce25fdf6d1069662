#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "circuit/files.h"
#include "circuit/pickle.h"

namespace circuitsweep {

inline constexpr std::size_t kMaxListed = 1 << 22;  // Names in a section, unless the graph has more edges.
inline constexpr std::array kCfgKeys{"n_layers", "n_heads", "parallel_attn_mlp", "d_model", "d_mlp"};
inline constexpr double kNoScore = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::string_view kOutputDimensions =
    "its neurons are the dimensions of each node's output, and not the neurons inside an MLP. CircuitKit "
    "writes those to its .pt files under `mlp_hook: post_act`";
inline constexpr std::string_view kBadNodeScores = R"("node_scores" must map each name to a number)";

// What a circuit file says, in any format, before its names are looked up in a graph.
struct Listing {
  struct Item {
    std::string name;
    double score = kNoScore;  // A score that is not finite counts as missing.
    std::optional<bool> in_graph;
  };
  enum class Form {
    Absent,
    Names,       // ["m0"]
    Attributes,  // EAP-IG's {"m0": {"in_graph": true}}
    NodeScores,  // CircuitKit's {"MLP 0": 0.4}
    Removed,     // CircuitKit's ["MLP 0"]: the nodes or neurons outside the circuit
  };
  struct Section {
    Form form = Form::Absent;
    std::vector<Item> items;
  };

  std::map<std::string, double> cfg;  // The file's values for kCfgKeys.
  Section nodes;
  Section edges;
  Section neurons;
  std::vector<std::vector<double>> neuron_scores;  // by layer
  std::string level;                               // Set if write_graph_json wrote a circuit to the file.
  std::string other_key;                           // The first top-level key that is none of the above.

  bool is_of_neurons() const { return neurons.form != Form::Absent || !neuron_scores.empty(); }
};

// The functions below throw InputError, and leave it to the caller to add the file's name.
void check_shape(const Listing& listing, const ModelShape& model);  // Compares the file's "cfg" with `model`.

[[noreturn]] void refuse_repeat(std::string_view name);
[[noreturn]] void refuse_unscored(std::string_view name);

// What a listing of neurons says about the model's neurons.
Scores listed_neuron_scores(const Listing& listing, const ModelShape& model);
Circuit listed_neurons(const Listing& listing, const ModelShape& model);

// Builds no JSON document, because a document for Llama-1B would take many times the file's 28 MB.
Listing json_listing(std::string text, const ModelShape& model);

// Edge-Pruning's [["m0", "a2.h1.v"]], and the {"original": [{"from": "mlp.0", "to": "head.2.1.v"}], "extra":
// []} in which its authors save ACDC's circuits.
Listing edge_pruning_listing(std::string_view text, const ModelShape& model);
Listing acdc_listing(std::string_view text, const ModelShape& model);

// These read a .pt file of EAP-IG, MIB or CircuitKit, either whole or as the parts of its archive.
bool is_torch_file(std::string_view bytes);
Listing torch_listing(std::string_view bytes, const ModelShape& model);
Listing pickle_listing(std::string_view pickle, const StorageReader& storage, const ModelShape& model);

}  // namespace circuitsweep
