#include "engine/mask_layout.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "circuit/edges.h"
#include "circuitsweep/error.h"

namespace circuitsweep::engine {
namespace {

std::vector<Edge> edges_of(const Graph& graph, const Mask& mask) {
  const std::vector<int> reach = by_destination(graph, &Graph::reach);
  const std::vector edges(std::from_range,
                          mask.edges | std::views::transform(std::bind_front(&Graph::edge, graph)));
  if (mask.weights.size() != edges.size() ||
      std::ranges::adjacent_find(mask.edges, std::greater_equal()) != mask.edges.end() ||
      std::ranges::any_of(edges, [&](Edge edge) { return edge.source >= reach[edge.destination]; }))
    throw InputError("a mask must list edges of the model's graph in ascending order, each with one weight");
  return edges;
}

// By destination, the sources of the edges that have a weight or can have a gradient. An edge without a
// weight has a gradient only if weighted edges lead from `input` to its source, and from its destination to
// the logits. In a shifted run, every source differs whatever leads to it.
std::vector<Sources> sources_of(const Graph& graph, std::span<const Edge> edges,
                                std::span<const float> weights, bool shifted) {
  const std::vector<int> fed = fed_nodes(graph);
  const auto weighted = std::views::zip(edges, weights);  // by source
  std::vector<bool> differs(graph.sources() + 1, shifted);
  std::vector<bool> matters(graph.sources() + 1);
  differs.front() = true;
  matters.back() = true;
  for (const auto [edge, weight] : weighted) {
    if (weight != 0 && differs[edge.source]) differs[fed[edge.destination]] = true;
  }
  for (const auto [edge, weight] : weighted | std::views::reverse) {
    if (weight != 0 && matters[fed[edge.destination]]) matters[edge.source] = true;
  }
  std::vector<Sources> sources(graph.destinations());
  for (const auto [edge, weight] : weighted) {
    if (weight != 0 || (differs[edge.source] && matters[fed[edge.destination]]))
      sources[edge.destination].push_back(edge.source);
  }
  return sources;
}

}  // namespace

MaskLayout::MaskLayout(const Architecture& model, const Mask& mask, bool shifted) : layers(model.layers) {
  const Graph graph = Graph::of(model);
  const std::vector<Edge> edges = edges_of(graph, mask);
  const Liveness live(graph, sources_of(graph, edges, mask.weights, shifted), shifted);
  std::vector<int> slot_of(graph.sources(), kNone);
  std::vector<int> input_of(graph.destinations(), kNone);
  const auto add_input = [&](int destination) {
    needs.push_back(live.destination(destination));
    return input_of[destination] = inputs() - 1;
  };

  slot_of[Graph::kInput] = 0;
  for (int index = 0; index < model.layers; ++index) {
    Layer& layer = layers[index];
    layer = {.first_slot = slots, .first_input = inputs()};
    for (int head = 0; head < model.heads; ++head) {
      const int source = graph.head(index, head);
      if (live.nodes[source] == Need::Nowhere) continue;
      if (model.post_norms && layer.heads.empty()) ++slots;
      slot_of[source] = slots++;
      layer.heads.push_back({.index = head, .slot = slot_of[source], .need = live.nodes[source]});
      for (const Port port : {Port::Q, Port::K, Port::V}) {
        if (const int destination = graph.head_input(index, head, port); !live.sources[destination].empty())
          layer.heads.back().inputs[std::to_underlying(port)] = add_input(destination);
      }
    }
    layer.head_slots = slots - layer.first_slot;
    layer.head_inputs = inputs() - layer.first_input;
    if (live.nodes[graph.mlp(index)] == Need::Nowhere) continue;
    slot_of[graph.mlp(index)] = slots++;
    layer.mlp = {.slot = slot_of[graph.mlp(index)], .input = add_input(graph.mlp_input(index))};
  }
  add_input(graph.logits());

  // The edges come by source, so each destination meets its computed sources in their order.
  std::vector<std::size_t> met(graph.destinations());
  for (const auto [source, destination] : edges) {
    const Sources& computed = live.sources[destination];
    const bool is_computed = input_of[destination] != kNone && met[destination] < computed.size() &&
                             computed[met[destination]] == source;
    cells.push_back(is_computed ? Cell{.slot = slot_of[source], .input = input_of[destination]} : Cell{});
    if (is_computed) ++met[destination];
  }
}

}  // namespace circuitsweep::engine
