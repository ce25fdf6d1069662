#include <fmt/compile.h>
#include <fmt/format.h>

#include <cerrno>
#include <cmath>
#include <fstream>
#include <system_error>

#include "base/files.h"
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
  const bool by_node =
      scores != nullptr && (!scores->nodes.empty() || (circuit != nullptr && circuit->level == Level::Node));
  const std::vector<double> values = by_node ? node_scores(*scores) : std::vector<double>{};
  // EAP-IG always keeps a node without a score, as we keep `input`.
  out << R"("nodes": {"input": {"in_graph": true}, )";
  for (int node = Graph::kInput + 1; node < graph.sources(); ++node) {
    const bool scored = !values.empty() && std::isfinite(values[node]);
    out << fmt::format(R"("{}": {{"in_graph": {}{}}}, )", node_name(graph, node),
                       circuit != nullptr && circuit->nodes[node],
                       scored ? fmt::format(R"(, "score": {})", values[node]) : "");
  }
  out << R"("logits": {"in_graph": true}})";
}

// Scores keep every digit, so that a file ranks as the run that wrote it did.
void write_edges(std::ostream& out, const Graph& graph, const Scores* scores, const Circuit* circuit) {
  std::vector<std::string> sources(graph.sources());
  std::vector<std::string> destinations(graph.destinations());
  for (int i = 0; i < graph.sources(); ++i) sources[i] = node_name(graph, i);
  for (int i = 0; i < graph.destinations(); ++i) destinations[i] = destination_name(graph, i);

  fmt::memory_buffer chunk;
  const fmt::appender to_chunk(chunk);
  std::string_view separator = R"("edges": {)";
  for_each_edge(graph, [&](int source, int destination) {
    const std::size_t entry = graph.entry(source, destination);
    const double score = scores && !scores->edges.empty() ? scores->edges[entry] : 0;
    fmt::format_to(to_chunk, FMT_COMPILE("{}\n\"{}->{}\": {{\"score\": "), separator, sources[source],
                   destinations[destination]);
    std::isfinite(score) ? fmt::format_to(to_chunk, FMT_COMPILE("{}"), score)
                         : fmt::format_to(to_chunk, "NaN");
    fmt::format_to(to_chunk, FMT_COMPILE(", \"in_graph\": {}}}"),
                   circuit != nullptr && circuit->edges[entry]);
    separator = ",";
    if (chunk.size() < kChunkBytes) return;
    out << std::string_view(chunk.data(), chunk.size());
    chunk.clear();
  });
  out << std::string_view(chunk.data(), chunk.size()) << '}';
}

}  // namespace

void write_graph_json(const std::filesystem::path& path, const ModelShape& model, const Scores* scores,
                      const Circuit* circuit) {
  if (circuit && !circuit->positions.empty()) {
    throw InputError(
        fmt::format("{}: EAP-IG's JSON cannot hold a circuit with named positions", path.string()));
  }
  const Graph& graph = model.graph;
  publish_file(path, [&](const std::filesystem::path& temporary) {
    std::ofstream out(temporary, std::ios::binary);
    out << fmt::format(
               R"({{"cfg": {{"n_layers": {}, "n_heads": {}, "parallel_attn_mlp": {}, "d_model": {}}},)",
               graph.layers, graph.heads, graph.parallel_block, model.d_model)
        << '\n';
    // Other tools pass over this key. Under `restore` and the knockouts, the two levels fix different edges.
    if (circuit) out << R"("level": ")" << (circuit->level == Level::Node ? "node" : "edge") << "\",\n";
    write_nodes(out, graph, scores, circuit);
    out << ",\n";
    write_edges(out, graph, scores, circuit);
    out << "}\n";
    out.close();
    if (!out)
      throw std::system_error(errno, std::generic_category(), fmt::format("cannot write {}", path.string()));
  });
}

std::size_t graph_json_bytes(const Graph& graph) {
  constexpr std::size_t kBytesAnItem = 76;
  return (graph.edges() + graph.sources()) * kBytesAnItem;
}

}  // namespace circuitsweep
