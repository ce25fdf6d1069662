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

namespace circuitsweep {

inline constexpr std::size_t kMaxListed = std::size_t{1} << 22;  // names; for a larger graph, its edges
inline constexpr std::array<std::string_view, 4> kCfgKeys{"n_layers", "n_heads", "parallel_attn_mlp",
                                                          "d_model"};
inline constexpr std::string_view kNoNeurons = "neuron-level circuits are not supported";

// What a circuit file says, before it meets a graph.
struct Listing {
  struct Item {
    std::string name;
    double score = std::numeric_limits<double>::quiet_NaN();  // also where there is none
    std::optional<bool> in_graph;
  };
  enum class Form {
    Absent,
    Names,       // ["m0"]
    Attributes,  // EAP-IG's {"m0": {"in_graph": true}}
    Scores,      // CircuitKit's {"MLP 0": 0.4}
    Removed,     // CircuitKit's ["MLP 0"]: the nodes outside the circuit
  };
  struct Section {
    Form form = Form::Absent;
    std::vector<Item> items;
  };

  std::map<std::string, double> cfg;  // those of kCfgKeys that it has
  Section nodes;
  Section edges;
  std::string level;      // in files that we wrote with a circuit
  std::string other_key;  // the first top-level key that is none of the above
};

// Both throw InputError, without the file's name.
// Builds no document: one for Llama-1B would take many times the file's 28 MB.
Listing json_listing(std::string text, const ModelShape& model);
void check_shape(const Listing& listing, const ModelShape& model);

}  // namespace circuitsweep
