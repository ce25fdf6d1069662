#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "circuitsweep/circuit.h"
#include "circuitsweep/graph.h"
#include "circuitsweep/pair.h"

namespace circuitsweep::testing {

// Random checkpoints that transformers wrote (tests/fixtures/tiny/make.py): 3 layers of 4 heads.
inline constexpr std::array<std::string_view, 9> kTinyFamilies{
    "gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text"};
inline constexpr int kTinyVocab = 96;
inline constexpr int kTinyContext = 64;
inline constexpr Token kTinyBos = 1;

std::filesystem::path tiny_folder(std::string_view family);

// Where a pair's prompts first differ.
enum class Difference { Early, Late, LastToken, Mixed };

struct PairRecipe {
  std::size_t count = 8;
  std::uint64_t seed = 0;
  int min_length = 5;  // in tokens, BOS included; at least 4
  int max_length = 12;
  Difference difference = Difference::Mixed;
  bool shared_starts = true;  // every other pair starts as the first does
  int groups = 2;             // "g0", "g1", ... in turn; 0: no groups
  bool bos = true;
};

// Every pair has one to three correct and incorrect answers, and these named positions.
inline constexpr std::array<std::string_view, 3> kTinyPositions{"changed", "middle", "end"};
std::vector<Pair> random_pairs(const PairRecipe& recipe);

// Each edge, or each head and MLP, is in with probability `density`. Nothing is pruned.
Circuit random_edge_circuit(const Graph& graph, double density, std::uint64_t seed);
// With `named_positions`, about half of the nodes are limited to one or two of kTinyPositions.
Circuit random_node_circuit(const Graph& graph, double density, std::uint64_t seed,
                            bool named_positions = false);
// Each neuron is in with probability `density`.
Circuit random_neuron_circuit(const Graph& graph, double density, std::uint64_t seed);

// The edge-level circuit that is `circuit` with these edges added or, unless `held`, removed.
Circuit with_edges(const Circuit& circuit, const std::vector<Edge>& edges, bool held = true);

}  // namespace circuitsweep::testing
