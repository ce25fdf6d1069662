#include "page/drawing.h"

#include <algorithm>
#include <cmath>
#include <format>

#include "circuit/edges.h"
#include "circuit/names.h"
#include "page/sections.h"
#include "page/svg.h"
#include "page/words.h"

namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxEdges = 80;
constexpr std::size_t kMaxNodes = 60;  // at node level
constexpr Point kNodeSize{46, 16};
constexpr double kMostBow = 50;

std::string subtitle_of(const Row& cell) {
  return task_name(cell) + (cell["size"].empty() ? "" : ", seed " + cell["seed"]);
}

// A few nodes score far above the rest, so shades follow the square root.
double root_share(double value, double most) {
  return std::copysign(std::sqrt(std::abs(value) / most), value);
}

void draw_shades(Svg& svg, Point corner, double most) {
  constexpr int kSteps = 10;
  const int digits = std::clamp(1 - static_cast<int>(std::floor(std::log10(most))), 0, 6);
  for (int step = -kSteps; step <= kSteps; ++step) {
    const double x = corner.x + 8 * (step + kSteps);
    svg.box({x, corner.y}, {8.3, 9}, {.fill = shade(1.0 * step / kSteps)});
    if (step % (kSteps / 2) == 0)
      svg.text({x + 4, corner.y + 17}, decimal(most * step * std::abs(step) / (kSteps * kSteps), digits),
               {.size = 9});
  }
  svg.text({corner.x + 180, corner.y + 4}, "attribution", {.anchor = "start"});
}

// What is drawn of a circuit. Node `graph.sources()` is logits.
struct Sketch {
  std::vector<std::pair<double, Edge>> edges;  // with their scores, strongest first
  std::set<int> nodes;
};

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

Sketch sketch_of(const StoredCircuit& stored) {
  const Graph& graph = stored.circuit.graph();
  const bool by_nodes = stored.circuit.level() == Level::Node;
  const bool scored = !stored.scores.edges.empty();
  const std::vector<bool> allowed =
      by_nodes ? strongest_nodes(stored) : std::vector<bool>(graph.sources() + 1, true);
  Sketch sketch{.nodes = {Graph::kInput, graph.sources()}};
  for_each_edge(graph, [&](int source, int destination) {
    const std::size_t entry = graph.entry(source, destination);
    if (stored.circuit.edges()[entry] && (scored || !by_nodes) && allowed[source] &&
        allowed[graph.node_of(destination)])
      sketch.edges.emplace_back(scored ? stored.scores.edges[entry] : 1, Edge{source, destination});
  });
  std::ranges::stable_sort(sketch.edges, {}, [](const auto& it) { return -std::abs(it.first); });
  sketch.edges.resize(std::min(sketch.edges.size(), scored ? kMaxEdges : 4 * kMaxEdges));
  for (const auto& [score, edge] : sketch.edges)
    sketch.nodes.insert({edge.source, graph.node_of(edge.destination)});
  for (int node = 0; by_nodes && node < graph.sources(); ++node) {
    if (allowed[node]) sketch.nodes.insert(node);
  }
  return sketch;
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
  const auto is_mlp = [&](int node) { return node > 0 && node % (graph.heads + 1) == 0; };
  for (const int node : nodes) {
    const int layer = node == Graph::kInput ? -1 : (node - 1) / (graph.heads + 1);
    std::vector<int>& tier = tiers[2 * layer + (is_mlp(node) ? 1 : 0)];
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

void draw_edges(Svg& svg, const Graph& graph, const Sketch& sketch, const Layout& layout, bool scored) {
  // One or two edges often dwarf the rest, so the third sets the scale.
  const double most = std::abs(sketch.edges[std::min<std::size_t>(2, sketch.edges.size() - 1)].first);
  for (std::size_t i = sketch.edges.size(); i-- > 0;) {
    const auto& [score, edge] = sketch.edges[i];
    const int port =
        edge.destination == graph.logits() ? 3 : edge.destination % (3 * graph.heads + 1) / graph.heads;
    const double strength = scored && most > 0 ? std::min(std::abs(root_share(score, most)), 1.2) : 0.5;
    const Paint paint{.stroke = port < 3 ? colour(port) : kFaint,
                      .width = 0.5 + 2.8 * strength * strength,
                      .dashes = score < 0 ? "4 5" : "",
                      .opacity = 0.4 + 0.4 * strength};
    const Point from = layout.centres.at(edge.source);
    const Point to = layout.centres.at(graph.node_of(edge.destination));
    if (from.x > layout.stream && to.x > layout.stream) {  // around the MLPs between them
      svg.curve({from.x + kNodeSize.x / 2, from.y}, {to.x + kNodeSize.x / 2, to.y},
                std::min(kMostBow, 2.5 * std::sqrt(from.y - to.y)), paint);
    } else {
      svg.curve({from.x - (from.x > layout.stream ? kNodeSize.x / 2 : 0), from.y - kNodeSize.y / 2},
                {to.x + (port < 3 ? 12 * (port - 1) : 0), to.y + kNodeSize.y / 2}, 0, paint);
    }
  }
  for (int port = 0; port < 4; ++port) {
    constexpr std::array kPorts{"query", "key", "value", "MLP or logits"};
    svg.key({6.0 + 68 * port, layout.size.y + 26}, {.stroke = port < 3 ? colour(port) : kFaint, .width = 2},
            kPorts.at(port));
  }
}

// Where every edge between the nodes is held and none stands out, they all meet in the residual stream.
void draw_stream(Svg& svg, const Layout& layout) {
  const Paint stream{.stroke = kFaint, .width = 4};
  for (const auto& [node, centre] : layout.centres)
    svg.line({centre, {layout.stream, centre.y}}, {.stroke = kFaint});
  svg.line({layout.centres.begin()->second, layout.centres.rbegin()->second}, stream);
  svg.key({6, layout.size.y + 26}, stream, "residual stream");
}

std::string wiring_caption(const Row& cell, const Sketch& sketch, bool scored) {
  const std::string nodes =
      std::format("{} of the {}", sketch.nodes.size() - 2, counted(cell.number("nodes"), "node"));
  if (sketch.edges.empty())
    return nodes +
           (level_of(cell) == Level::Node ? ". The circuit holds every edge between its nodes." : ".");
  return std::format("{}{} of the {}, and {}.{}", scored ? "The strongest " : "", sketch.edges.size(),
                     counted(cell.number("edges"), "edge"), nodes,
                     scored ? " Width follows the score; a dashed edge works against the task." : "");
}

}  // namespace

Figure head_map(const Row& cell, const StoredCircuit& stored) {
  const Graph& graph = stored.circuit.graph();
  const std::vector<double> scores = node_scores(stored.scores);
  double most = 0;
  for (std::size_t node = 1; node < scores.size(); ++node) most = std::fmax(most, std::abs(scores[node]));
  const bool scored = std::isnormal(most);
  const double side = std::clamp(440.0 / std::max(graph.layers, graph.heads), 12.0, 21.0);
  const Point origin{40, 44};
  const double bottom = origin.y + side * graph.layers;
  const auto left = [&](int head) { return origin.x + side * head + (head == graph.heads ? 8 : 0); };
  Svg svg;
  svg.heading(circuit_title(cell), subtitle_of(cell));
  std::vector<Point> held;
  for (int layer = 0; layer < graph.layers; ++layer) {
    const double top = bottom - side * (layer + 1);
    svg.text({origin.x - 4, top + side / 2}, std::to_string(layer), {.anchor = "end", .size = 9});
    for (int head = 0; head <= graph.heads; ++head) {
      const int node = graph.head(layer, head);
      const double share = scored ? root_share(scores[node], most) : stored.circuit.nodes()[node] ? 0.6 : 0;
      const std::string tip =
          std::abs(share) < 0.1 ? "" : node_name(graph, node) + (scored ? ": " + brief(scores[node]) : "");
      svg.box({left(head), top}, {side - 1, side - 1}, {.fill = shade(share)}, tip);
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
  if (scored) draw_shades(svg, {origin.x, bottom + 38}, most);
  return {subtitle_of(cell) + " " + circuit_title(cell) + " map",
          svg.finish({left(graph.heads) + side + 10, bottom + (scored ? 66 : 34)}),
          std::string("A dot marks a node of the circuit.") +
              (scored ? " Blue helps the task, and red works against it." : "")};
}

Figure wiring(const Row& cell, const StoredCircuit& stored) {
  const Graph& graph = stored.circuit.graph();
  const bool scored = !stored.scores.edges.empty();
  const Sketch sketch = sketch_of(stored);
  const Layout layout = lay_out(graph, sketch.nodes);
  Svg svg;
  svg.heading(circuit_title(cell), subtitle_of(cell));
  if (!sketch.edges.empty()) {
    draw_edges(svg, graph, sketch, layout, scored);
  } else if (stored.circuit.level() == Level::Node) {
    draw_stream(svg, layout);
  }
  for (const auto& [node, centre] : layout.centres) {
    const std::string name = node == graph.sources() ? "logits" : node_name(graph, node);
    svg.box({centre.x - kNodeSize.x / 2, centre.y - kNodeSize.y / 2}, kNodeSize,
            {.stroke = kInk, .width = 0.7, .fill = name.front() == 'a' ? "#fff" : "#eef1f4"});
    svg.text(centre, name, {.size = 10});
  }
  return {subtitle_of(cell) + " " + circuit_title(cell) + " circuit",
          svg.finish({layout.size.x, layout.size.y + 38}), wiring_caption(cell, sketch, scored)};
}

}  // namespace circuitsweep::page
