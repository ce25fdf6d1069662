#pragma once

#include <cstddef>
#include <filesystem>

#include "circuit/scores.h"
#include "circuitsweep/circuit.h"

namespace circuitsweep {

inline constexpr std::size_t kMaxCircuitFileBytes = std::size_t{1} << 30;

// The model that a file is read or written for. EAP-IG's JSON records its width beside its graph.
struct ModelShape {
  Graph graph;
  int d_model = 0;
};

// Both readers throw InputError on a bad file, a neuron-level one, or one made for another shape.

// A job's `scores:`, in EAP-IG's or CircuitKit's JSON or .pt. Also an error: scores that cannot rank at
// `level`, because they are missing, all zero or not finite.
Scores read_scores(const std::filesystem::path& path, const ModelShape& model, Level level);

// A job's `file:`, taken as written and never pruned: {"nodes": [...]}, {"edges": [...]}, the
// `in_graph` flags of EAP-IG's files, or CircuitKit's list of removed nodes.
Circuit read_circuit(const std::filesystem::path& path, const ModelShape& model);

// Publishes EAP-IG's JSON. Either pointer may be null: scores are then 0, or nothing is `in_graph`.
// Throws InputError for a circuit with named positions, which the format cannot hold.
void write_graph_json(const std::filesystem::path& path, const ModelShape& model, const Scores* scores,
                      const Circuit* circuit);

// About the size of what write_graph_json writes.
std::size_t graph_json_bytes(const Graph& graph);

}  // namespace circuitsweep
