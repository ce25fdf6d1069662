#include <algorithm>
#include <cmath>
#include <format>
#include <ostream>
#include <ranges>
#include <utility>

#include "base/files.h"
#include "base/named.h"
#include "base/text.h"
#include "circuit/edges.h"
#include "circuit/files.h"
#include "circuit/names.h"
#include "circuit/variants.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

constexpr std::ptrdiff_t kChunkBytes = 1 << 16;

void write_nodes(std::ostream& out, const Graph& graph, const Scores* scores, const Circuit* circuit) {
  // Node scores that are sums over edges are written only if they chose the circuit, because CircuitKit can
  // load a graph with node scores but cannot save it again.
  const bool by_node = scores != nullptr &&
                       (!scores->nodes.empty() || (circuit != nullptr && circuit->level() == Level::Node));
  const std::vector<double> values = by_node ? node_scores(*scores) : std::vector<double>{};
  // `input` gets no score, because EAP-IG always keeps a node without a score.
  out << R"("nodes": {"input": {"in_graph": true}, )";
  for (int node = Graph::kInput + 1; node < graph.sources(); ++node) {
    const bool scored = !values.empty() && std::isfinite(values[node]);
    out << std::format(R"("{}": {{"in_graph": {}{}}}, )", node_name(graph, node),
                       circuit != nullptr && circuit->nodes()[node],
                       scored ? std::format(R"(, "score": {})", shortest_text(values[node])) : "");
  }
  out << R"("logits": {"in_graph": true}})";
}

// Scores keep every digit, so that the file gives the same ranking as the run that wrote it.
void write_edges(std::ostream& out, const Graph& graph, const Scores* scores, const Circuit* circuit) {
  std::vector<std::string> sources(graph.sources());
  std::vector<std::string> destinations(graph.destinations());
  for (int i = 0; i < graph.sources(); ++i) sources[i] = node_name(graph, i);
  for (int i = 0; i < graph.destinations(); ++i) destinations[i] = destination_name(graph, i);

  // Filling a buffer is over twice as fast as appending to a string, and a graph can have millions of edges.
  std::vector<char> chunk(2 * kChunkBytes);
  char* end = chunk.data();
  const auto put = [&](const auto&... texts) { ((end = std::ranges::copy(texts, end).out), ...); };
  using namespace std::string_view_literals;
  put(R"("edges": {)"sv);
  std::string_view separator = "\n\"";
  for_each_edge(graph, [&](int source, int destination) {
    const std::size_t entry = graph.entry(source, destination);
    const double score = scores && !scores->edges.empty() ? scores->edges[entry] : 0;
    const bool held = circuit != nullptr && circuit->edges()[entry];
    if (is_unlisted(score) && !held) return;
    put(std::exchange(separator, ",\n\""), sources[source], "->"sv, destinations[destination],
        R"(": {"score": )"sv);
    if (std::isfinite(score)) {
      end = put_shortest_text(end, score);
    } else {
      put(is_unlisted(score) ? "0"sv : "NaN"sv);
    }
    put(R"(, "in_graph": )"sv, held ? "true}"sv : "false}"sv);
    if (end - chunk.data() >= kChunkBytes)
      out.write(chunk.data(), std::exchange(end, chunk.data()) - chunk.data());
  });
  out.write(chunk.data(), end - chunk.data()) << '}';
}

void write_neurons(std::ostream& out, const Graph& graph, const Scores* scores, const Circuit* circuit) {
  out << R"("level": "neuron")";
  if (circuit) {
    const auto name = [&](std::uint32_t neuron) { return quote(neuron_name(graph, neuron)); };
    out << ",\n\"neurons\": [" << join(members_of(*circuit) | std::views::transform(name), ", ") << ']';
  }
  if (scores == nullptr) return;
  const auto number = [](double score) { return std::isfinite(score) ? shortest_text(score) : "NaN"; };
  std::string_view separator = ",\n\"neuron_scores\": [\n[";
  for (const auto of_mlp : scores->neurons | std::views::chunk(graph.d_mlp))
    out << std::exchange(separator, ",\n[") << join(of_mlp | std::views::transform(number), ",") << ']';
  out << ']';
}

}  // namespace

void write_graph_json(const std::filesystem::path& path, const ModelShape& model, const Scores* scores,
                      const Circuit* circuit) {
  if (circuit && !circuit->positions().empty()) {
    throw InputError(
        std::format("{}: EAP-IG's JSON cannot hold a circuit with named positions", path.string()));
  }
  const Graph& graph = model.graph;
  const bool of_neurons = circuit ? circuit->level() == Level::Neuron : scores && !scores->neurons.empty();
  publish_stream(path, [&](std::ostream& out) {
    std::println(out,
                 R"({{"cfg": {{"n_layers": {}, "n_heads": {}, "parallel_attn_mlp": {}, "d_model": {}{}}},)",
                 graph.layers, graph.heads, graph.parallel_block, model.d_model,
                 of_neurons ? std::format(R"(, "d_mlp": {})", graph.d_mlp) : "");
    if (of_neurons) {
      write_neurons(out, graph, scores, circuit);
    } else {
      // Other tools ignore this key. Under `restore` and the knockouts, the two levels fix different edges.
      if (circuit) std::println(out, R"("level": "{}",)", name_in(kLevels, circuit->level()));
      write_nodes(out, graph, scores, circuit);
      out << ",\n";
      write_edges(out, graph, scores, circuit);
    }
    out << "}\n";
  });
}

std::size_t graph_json_bytes(const Graph& graph, Level level) {
  constexpr std::size_t kBytesPerItem = 76;
  constexpr std::size_t kBytesPerNeuron = 22;
  if (level == Level::Neuron) return graph.neurons() * kBytesPerNeuron;
  return (graph.edges() + graph.sources()) * kBytesPerItem;
}

}  // namespace circuitsweep
