#include "circuit/names.h"

#include <algorithm>
#include <charconv>
#include <format>
#include <utility>

namespace circuitsweep {
namespace {

constexpr std::array<std::string_view, 3> kPorts{"<q>", "<k>", "<v>"};

// Removes `prefix` and a number below `bound` from the front of `text`, and returns the number.
std::optional<int> take_index(std::string_view& text, std::string_view prefix, int bound) {
  if (!text.starts_with(prefix)) return std::nullopt;
  unsigned index = 0;
  const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), index);
  if (error != std::errc{} || index >= static_cast<unsigned>(bound)) return std::nullopt;
  text.remove_prefix(end - text.data());
  return static_cast<int>(index);
}

// How a tool writes the names of nodes.
struct Spelling {
  std::string_view input;
  std::string_view mlp;    // before an MLP's layer
  std::string_view layer;  // before a head's layer
  std::string_view head;   // before a head's index
};

std::optional<int> find_spelt(const Graph& graph, std::string_view name, const Spelling& spelling) {
  if (name == spelling.input) return Graph::kInput;
  const bool mlp = name.starts_with(spelling.mlp);
  const auto layer = take_index(name, mlp ? spelling.mlp : spelling.layer, graph.layers);
  const auto column = mlp ? graph.heads : take_index(name, spelling.head, graph.heads);
  if (!layer || !column || !name.empty()) return std::nullopt;
  return graph.head(*layer, *column);
}

}  // namespace

std::string node_name(const Graph& graph, int source) {
  const Place place = graph.place(source);
  switch (place.kind) {
    case Place::Kind::Input:
      return "input";
    case Place::Kind::Head:
      return std::format("a{}.h{}", place.layer, place.head);
    case Place::Kind::Mlp:
      return std::format("m{}", place.layer);
    case Place::Kind::Logits:
      return "logits";
  }
  std::unreachable();
}

std::string destination_name(const Graph& graph, int destination) {
  const int node = graph.node_of(destination);
  std::string name = node_name(graph, node);
  if (graph.place(node).kind == Place::Kind::Head)
    name += kPorts[std::to_underlying(graph.port(destination))];
  return name;
}

std::string edge_name(const Graph& graph, Edge edge) {
  return std::format("{}->{}", node_name(graph, edge.source), destination_name(graph, edge.destination));
}

std::string neuron_name(const Graph& graph, std::size_t neuron) {
  return std::format("m{}.n{}", neuron / graph.d_mlp, neuron % graph.d_mlp);
}

std::string member_name(const Graph& graph, Level level, std::size_t member) {
  if (level == Level::Neuron) return neuron_name(graph, member);
  return level == Level::Edge ? edge_name(graph, graph.edge(member))
                              : node_name(graph, static_cast<int>(member));
}

std::optional<int> find_node(const Graph& graph, std::string_view name) {
  return find_spelt(graph, name, {.input = "input", .mlp = "m", .layer = "a", .head = ".h"});
}

std::optional<int> find_circuitkit_node(const Graph& graph, std::string_view name) {
  return find_spelt(graph, name, {.input = "Resid Start", .mlp = "MLP ", .layer = "A", .head = "."});
}

std::optional<int> find_destination(const Graph& graph, std::string_view name) {
  if (name == "logits") return graph.logits();
  const std::string_view node_part = name.substr(0, name.find('<'));
  const std::string_view port_part = name.substr(node_part.size());
  const auto node = find_node(graph, node_part);
  if (!node || *node == Graph::kInput) return std::nullopt;
  const auto [kind, layer, head] = graph.place(*node);
  if (kind == Place::Kind::Mlp)
    return port_part.empty() ? std::optional(graph.mlp_input(layer)) : std::nullopt;
  const auto* port = std::ranges::find(kPorts, port_part);
  if (port == kPorts.end()) return std::nullopt;
  return graph.head_input(layer, head, static_cast<Port>(port - kPorts.begin()));
}

std::optional<Edge> find_edge(const Graph& graph, std::string_view name) {
  const std::size_t arrow = name.find("->");
  if (arrow == std::string_view::npos) return std::nullopt;
  const auto source = find_node(graph, name.substr(0, arrow));
  const auto destination = find_destination(graph, name.substr(arrow + 2));
  if (!source || !destination || *source >= graph.reach(*destination)) return std::nullopt;
  return Edge{*source, *destination};
}

std::optional<std::size_t> find_neuron(const Graph& graph, std::string_view name) {
  const auto layer = take_index(name, "m", graph.layers);
  const auto index = take_index(name, ".n", graph.d_mlp);
  if (!layer || !index || !name.empty()) return std::nullopt;
  return graph.neuron(*layer, *index);
}

std::string describe(const Graph& graph) {
  return std::format("{} {}layers of {} heads", graph.layers, graph.parallel_block ? "parallel " : "",
                     graph.heads);
}

}  // namespace circuitsweep
