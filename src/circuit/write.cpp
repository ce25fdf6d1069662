
#include <cerrno>
#include <cmath>
#include <format>
#include <fstream>
#include <system_error>

#include "base/files.h"
#include "base/text.h"
#include "circuit/edges.h"
#include "circuit/files.h"
#include "circuit/names.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kChunkBytes = 1 << 16;

void write_nodes(std::ostream& out, const Graph& graph, const Scores* scores, const Circuit* circuit) {
  // Sums over edges are written only where they chose the circuit: CircuitKit can load a graph with node
  // scores, but not save it again.
  const bool by_node = scores != nullptr &&
                       (!scores->nodes.empty() || (circuit != nullptr && circuit->level() == Level::Node));
  const std::vector<double> values = by_node ? node_scores(*scores) : std::vector<double>{};
  // EAP-IG always keeps a node without a score, as we keep `input`.
  out << R"("nodes": {"input": {"in_graph": true}, )";
  for (int node = Graph::kInput + 1; node < graph.sources(); ++node) {
    const bool scored = !values.empty() && std::isfinite(values[node]);
    out << std::format(R"("{}": {{"in_graph": {}{}}}, )", node_name(graph, node),
                       circuit != nullptr && circuit->nodes()[node],
                       scored ? std::format(R"(, "score": {})", shortest_text(values[node])) : "");
  }
  out << R"("logits": {"in_graph": true}})";
}

// Scores keep every digit, so that a file ranks as the run that wrote it did.
void write_edges(std::ostream& out, const Graph& graph, const Scores* scores, const Circuit* circuit) {
  std::vector<std::string> sources(graph.sources());
  std::vector<std::string> destinations(graph.destinations());
  for (int i = 0; i < graph.sources(); ++i) sources[i] = node_name(graph, i);
  for (int i = 0; i < graph.destinations(); ++i) destinations[i] = destination_name(graph, i);

  std::string chunk;
  std::string_view separator = R"("edges": {)";
  for_each_edge(graph, [&](int source, int destination) {
    const std::size_t entry = graph.entry(source, destination);
    const double score = scores && !scores->edges.empty() ? scores->edges[entry] : 0;
    // Appending is several times as fast as std::format, and a large graph has millions of edges.
    chunk.append(separator)
        .append("\n\"")
        .append(sources[source])
        .append("->")
        .append(destinations[destination]);
    chunk.append(R"(": {"score": )").append(std::isfinite(score) ? shortest_text(score) : "NaN");
    chunk.append(R"(, "in_graph": )")
        .append(circuit != nullptr && circuit->edges()[entry] ? "true}" : "false}");
    separator = ",";
    if (chunk.size() < kChunkBytes) return;
    out << chunk;
    chunk.clear();
  });
  out << chunk << '}';
}

}  // namespace

void write_graph_json(const std::filesystem::path& path, const ModelShape& model, const Scores* scores,
                      const Circuit* circuit) {
  if (circuit && !circuit->positions().empty()) {
    throw InputError(
        std::format("{}: EAP-IG's JSON cannot hold a circuit with named positions", path.string()));
  }
  const Graph& graph = model.graph;
  publish_file(path, [&](const std::filesystem::path& temporary) {
    std::ofstream out(temporary, std::ios::binary);
    out << std::format(
               R"({{"cfg": {{"n_layers": {}, "n_heads": {}, "parallel_attn_mlp": {}, "d_model": {}}},)",
               graph.layers, graph.heads, graph.parallel_block, model.d_model)
        << '\n';
    // Other tools pass over this key. Under `restore` and the knockouts, the two levels fix different edges.
    if (circuit) out << R"("level": ")" << (circuit->level() == Level::Node ? "node" : "edge") << "\",\n";
    write_nodes(out, graph, scores, circuit);
    out << ",\n";
    write_edges(out, graph, scores, circuit);
    out << "}\n";
    out.close();
    if (!out)
      throw std::system_error(errno, std::generic_category(), std::format("cannot write {}", path.string()));
  });
}

std::size_t graph_json_bytes(const Graph& graph) {
  constexpr std::size_t kBytesAnItem = 76;
  return (graph.edges() + graph.sources()) * kBytesAnItem;
}

}  // namespace circuitsweep
