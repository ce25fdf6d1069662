#include "page/circuit_figures.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <utility>

#include "circuit/edges.h"
#include "circuit/names.h"
#include "page/numbers.h"
#include "page/shades.h"
#include "page/svg.h"

namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxEdges = 80;
constexpr std::size_t kMaxNodes = 60;  // at node level
constexpr Point kNodeSize{46, 16};
constexpr double kMostBow = 50;

// The part of a circuit that is drawn. The node graph.sources() is `logits`.
struct Subgraph {
  std::vector<std::pair<double, Edge>> edges;  // with their scores, strongest first
  std::set<int> nodes;
  bool scored = false;  // if not, every edge has the score 1
};

// Marks the kMaxNodes strongest nodes of the circuit, and also `input` and `logits`.
std::vector<bool> strongest_nodes(const StoredCircuit& stored) {
  std::vector<int> held;
  for (int node = 0; node < stored.circuit.graph().sources(); ++node) {
    if (stored.circuit.nodes()[node]) held.push_back(node);
  }
  const std::vector<double> scores = node_scores(stored.scores);
  if (!scores.empty()) std::ranges::stable_sort(held, {}, [&](int node) { return -std::abs(scores[node]); });
  held.resize(std::min(held.size(), kMaxNodes));
  std::vector<bool> chosen(stored.circuit.graph().sources() + 1);
  for (const int node : held) chosen[node] = true;
  chosen.front() = chosen.back() = true;
  return chosen;
}

Subgraph drawn_subgraph(const StoredCircuit& stored) {
  const Graph& graph = stored.circuit.graph();
  const bool by_nodes = stored.circuit.level() == Level::Node;
  const bool scored = !stored.scores.edges.empty();
  const std::vector<bool> allowed =
      by_nodes ? strongest_nodes(stored) : std::vector<bool>(graph.sources() + 1, true);
  Subgraph drawn{.nodes = {Graph::kInput, graph.sources()}, .scored = scored};
  for_each_edge(graph, [&](int source, int destination) {
    const std::size_t entry = graph.entry(source, destination);
    if (scored && std::isnan(stored.scores.edges[entry])) return;  // the score file does not list it
    if (stored.circuit.edges()[entry] && (scored || !by_nodes) && allowed[source] &&
        allowed[graph.node_of(destination)])
      drawn.edges.emplace_back(scored ? stored.scores.edges[entry] : 1, Edge{source, destination});
  });
  std::ranges::stable_sort(drawn.edges, {}, [](const auto& it) { return -std::abs(it.first); });
  drawn.edges.resize(std::min(drawn.edges.size(), scored ? kMaxEdges : 4 * kMaxEdges));
  for (const auto& [score, edge] : drawn.edges)
    drawn.nodes.insert({edge.source, graph.node_of(edge.destination)});
  for (int node = 0; by_nodes && node < graph.sources(); ++node) {
    if (allowed[node]) drawn.nodes.insert(node);
  }
  return drawn;
}

struct Layout {
  std::map<int, Point> centres;
  Point size;
  double stream = 0;  // the x of input and logits, between the heads and the MLPs
};

// Layers rise from input to logits. MLPs keep to the right, above the heads that they read.
Layout lay_out(const Graph& graph, const std::set<int>& nodes) {
  std::map<int, std::vector<int>, std::greater<>> tiers;
  double widest = 4;
  const auto is_mlp = [&](int node) { return graph.place(node).kind == Place::Kind::Mlp; };
  for (const int node : nodes) {
    std::vector<int>& tier = tiers[2 * graph.place(node).layer + (is_mlp(node) ? 1 : 0)];
    tier.push_back(node);
    widest = std::max(widest, static_cast<double>(tier.size()));
  }
  const double heads_width = widest * (kNodeSize.x + 8);
  Layout layout{.size = {heads_width + kNodeSize.x + 40 + kMostBow, 20}, .stream = heads_width + 16};
  for (const auto& [height, tier] : tiers) {
    layout.size.y += tiers.size() > 20 ? 28 : 34;
    // Successive layers lean to either side, so that a long edge seldom runs behind a node.
    const auto count = static_cast<double>(tier.size());
    const double lean = 0.5 + 0.3 * std::sin(1.1 * height) * (1 - count / widest);
    for (std::size_t i = 0; i < tier.size(); ++i) {
      const double x = is_mlp(tier[i]) ? layout.stream + 24 + kNodeSize.x / 2
                                       : 4 + heads_width * (static_cast<double>(i) + lean) / count;
      layout.centres[tier[i]] = {x, layout.size.y};
    }
  }
  layout.centres[Graph::kInput].x = layout.centres[graph.sources()].x = layout.stream;
  return layout;
}

void draw_edges(Svg& svg, const Graph& graph, const Subgraph& drawn, const Layout& layout) {
  // One or two edges often dwarf the rest, so the third sets the scale.
  const double most = std::abs(drawn.edges[std::min<std::size_t>(2, drawn.edges.size() - 1)].first);
  for (std::size_t i = drawn.edges.size(); i-- > 0;) {
    const auto& [score, edge] = drawn.edges[i];
    const int target = graph.node_of(edge.destination);
    const bool to_head = graph.place(target).kind == Place::Kind::Head;
    const int port = std::to_underlying(graph.port(edge.destination));  // has a meaning only for a head
    const double strength = drawn.scored && most > 0 ? std::min(std::sqrt(std::abs(score) / most), 1.2) : 0.5;
    const Paint paint{.stroke = to_head ? colour(port) : kFaint,
                      .width = 0.5 + 2.8 * strength * strength,
                      .dashes = score < 0 ? "4 5" : "",
                      .opacity = 0.4 + 0.4 * strength};
    const Point from = layout.centres.at(edge.source);
    const Point to = layout.centres.at(target);
    if (from.x > layout.stream && to.x > layout.stream) {  // both are MLPs, so it bows around those between
      svg.curve({from.x + kNodeSize.x / 2, from.y}, {to.x + kNodeSize.x / 2, to.y},
                std::min(kMostBow, 2.5 * std::sqrt(from.y - to.y)), paint);
    } else {
      svg.curve({from.x - (from.x > layout.stream ? kNodeSize.x / 2 : 0), from.y - kNodeSize.y / 2},
                {to.x + (to_head ? 12 * (port - 1) : 0), to.y + kNodeSize.y / 2}, 0, paint);
    }
  }
  constexpr std::array kLegend{"query", "key", "value", "MLP or logits"};  // the first three are the Ports
  for (const auto& [port, name] : std::views::enumerate(kLegend))
    svg.legend({6.0 + 68 * port, layout.size.y + 26},
               {.stroke = port < 3 ? colour(port) : kFaint, .width = 2}, name);
}

// A circuit of nodes holds every edge between them. If the edges have no scores to choose by, the nodes are
// drawn as joined to the residual stream instead.
void draw_stream(Svg& svg, const Layout& layout) {
  const Paint stream{.stroke = kFaint, .width = 4};
  for (const auto& [node, centre] : layout.centres)
    svg.line({centre, {layout.stream, centre.y}}, {.stroke = kFaint});
  svg.line({layout.centres.begin()->second, layout.centres.rbegin()->second}, stream);
  svg.legend({6, layout.size.y + 26}, stream, "residual stream");
}

std::string wiring_caption(const SweepRow& cell, const Subgraph& drawn, bool trained) {
  const std::string nodes = std::format("{} of the {}", drawn.nodes.size() - 2, counted(cell.nodes, "node"));
  if (drawn.edges.empty())
    return nodes + (cell.level == Level::Node ? ". The circuit holds every edge between its nodes." : ".");
  if (trained) {
    return std::format("The best-ranked {} of the {}, and {}. Width follows the training's score.",
                       drawn.edges.size(), counted(cell.edges, "edge"), nodes);
  }
  return std::format("{}{} of the {}, and {}.{}", drawn.scored ? "The strongest " : "", drawn.edges.size(),
                     counted(cell.edges, "edge"), nodes,
                     drawn.scored ? " Width follows the score; a dashed edge works against the task." : "");
}

}  // namespace

Figure head_map(const SweepRow& cell, const StoredCircuit& stored) {
  const Graph& graph = stored.circuit.graph();
  const std::vector<double> scores = node_scores(stored.scores);
  double most = 0;
  for (std::size_t node = 1; node < scores.size(); ++node) most = std::fmax(most, std::abs(scores[node]));
  const bool scored = std::isnormal(most) && !stored.trained;
  const Shades shades{.most = most, .by_square_root = true};
  const double side = std::clamp(440.0 / std::max(graph.layers, graph.heads), 12.0, 21.0);
  const Point origin{40, kBelowTitles};
  const double bottom = origin.y + side * graph.layers;
  const auto left = [&](int head) { return origin.x + side * head + (head == graph.heads ? 8 : 0); };
  Svg svg(circuit_title(cell), cell_subtitle(cell));
  std::vector<Point> held;
  for (int layer = 0; layer < graph.layers; ++layer) {
    const double top = bottom - side * (layer + 1);
    svg.text({origin.x - 4, top + side / 2}, std::to_string(layer), {.anchor = "end", .size = 9});
    for (int head = 0; head <= graph.heads; ++head) {
      const int node = graph.head(layer, head);
      const double depth = scored ? shades.depth(scores[node]) : stored.circuit.nodes()[node] ? 0.6 : 0;
      const std::string tip =
          std::abs(depth) < 0.1 ? "" : node_name(graph, node) + (scored ? ": " + brief(scores[node]) : "");
      svg.box({left(head), top}, {side - 1, side - 1}, {.fill = shade(depth)}, tip);
      if (stored.circuit.nodes()[node]) held.push_back({left(head) + side / 2 - 0.5, top + side / 2 - 0.5});
    }
  }
  svg.dots(held, 6, "#fff");
  svg.dots(held, 4, kInk);
  for (int head = 0; head <= graph.heads; ++head)
    svg.text({left(head) + side / 2, bottom + 8}, head == graph.heads ? "MLP" : std::to_string(head),
             {.size = 9});
  svg.text({left(0) + side * graph.heads / 2, bottom + 23}, "head");
  svg.text({10, (origin.y + bottom) / 2}, "layer", {.angle = -90});
  if (scored) shades.draw_legend(svg, {origin.x, bottom + 38}, "attribution");
  return {cell_subtitle(cell) + " " + circuit_title(cell) + " map",
          svg.finish({left(graph.heads) + side + 10, bottom + (scored ? 66 : 34)}),
          std::string("A dot marks a node of the circuit.") +
              (scored ? " Blue helps the task, and red works against it." : "")};
}

Figure wiring(const SweepRow& cell, const StoredCircuit& stored) {
  const Graph& graph = stored.circuit.graph();
  const Subgraph drawn = drawn_subgraph(stored);
  const Layout layout = lay_out(graph, drawn.nodes);
  Svg svg(circuit_title(cell), cell_subtitle(cell));
  if (!drawn.edges.empty()) {
    draw_edges(svg, graph, drawn, layout);
  } else if (stored.circuit.level() == Level::Node) {
    draw_stream(svg, layout);
  }
  for (const auto& [node, centre] : layout.centres) {
    const std::string name = node == graph.sources() ? "logits" : node_name(graph, node);
    svg.box({centre.x - kNodeSize.x / 2, centre.y - kNodeSize.y / 2}, kNodeSize,
            {.stroke = kInk,
             .width = 0.7,
             .fill = graph.place(node).kind == Place::Kind::Head ? "#fff" : "#eef1f4"});
    svg.text(centre, name, {.size = 10});
  }
  return {cell_subtitle(cell) + " " + circuit_title(cell) + " circuit",
          svg.finish({layout.size.x, layout.size.y + 38}), wiring_caption(cell, drawn, stored.trained)};
}

}  // namespace circuitsweep::page
