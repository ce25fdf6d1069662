#pragma once

#include <cstddef>
#include <filesystem>

#include "circuit/scores.h"
#include "circuitsweep/circuit.h"

namespace circuitsweep {

inline constexpr std::size_t kMaxCircuitFileBytes = std::size_t{1} << 30;

// The model that a file is read or written for. EAP-IG's JSON records the model's width beside its graph.
struct ModelShape {
  Graph graph;
  int d_model = 0;
  bool grouped_heads = false;  // Several query heads share each key and value head.

  static ModelShape of(const Architecture& model) {
    return {
        .graph = Graph::of(model), .d_model = model.d_model, .grouped_heads = model.kv_heads != model.heads};
  }
};

// Both readers throw InputError if the file is malformed, is for another shape, or is of what EAP-IG calls
// neurons, which are the dimensions of a node's output.

// Reads a job's `scores:`, from write_graph_json's file, or from EAP-IG's or CircuitKit's JSON or .pt. Also
// throws InputError if the scores cannot be ranked at `level`, because they are missing, all zero or not
// finite.
Scores read_scores(const std::filesystem::path& path, const ModelShape& model, Level level);

// Reads a job's `file:`, which is taken as written and never pruned. It holds {"nodes": [...]}, {"edges":
// [...]}, {"neurons": [...]}, EAP-IG's `in_graph` flags, CircuitKit's removed nodes or neurons, or an edge
// list of Edge-Pruning or ACDC.
Circuit read_circuit(const std::filesystem::path& path, const ModelShape& model);

// Writes EAP-IG's JSON atomically. If `scores` is null, every score is 0. If `circuit` is null, nothing is
// `in_graph`. Throws InputError for a circuit with named positions, which the format cannot hold.
// That format has no MLP neurons either, so their scores and circuits get a compact one (docs/circuits.md).
void write_graph_json(const std::filesystem::path& path, const ModelShape& model, const Scores* scores,
                      const Circuit* circuit);

// An estimate of the size of the file that write_graph_json writes.
std::size_t graph_json_bytes(const Graph& graph, Level level = Level::Edge);

}  // namespace circuitsweep
