#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <set>
#include <span>
#include <utility>

#include "base/files.h"
#include "base/named.h"
#include "base/text.h"
#include "circuit/edges.h"
#include "circuit/files.h"
#include "circuit/listing.h"
#include "circuit/names.h"
#include "circuit/select.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

using Form = Listing::Form;

// Calls use(listing) with the file's listing, and adds the file's name to any InputError.
template <class Use>
auto with_listing(const std::filesystem::path& path, const ModelShape& model, const Use& use) {
  std::string bytes = read_file(path, kMaxCircuitFileBytes);
  return with_origin(path.string(), [&] {
    return use(is_torch_file(bytes) ? torch_listing(bytes, model) : json_listing(std::move(bytes), model));
  });
}

bool is_hand_written(const Listing& listing) {
  return listing.nodes.form == Form::Names || listing.edges.form == Form::Names;
}

int node_named(const Graph& graph, std::string_view name) {
  if (const auto node = find_node(graph, name)) return *node;
  if (find_neuron(graph, name))
    throw InputError(std::format(R"({} is a neuron; list neurons under "neurons")", quote(name)));
  throw InputError(
      std::format("{0} is not a node of this model, which has {1}: a0.h0 to a{2}.h{3}, and m0 to m{2}",
                  quote(name), describe(graph), graph.layers - 1, graph.heads - 1));
}

int circuitkit_node(const Graph& graph, std::string_view name) {
  if (const auto node = find_circuitkit_node(graph, name)) return *node;
  throw InputError(
      std::format("{0} is not a node of this model, which has {1}: A0.0 to A{2}.{3}, and MLP 0 to MLP {2}",
                  quote(name), describe(graph), graph.layers - 1, graph.heads - 1));
}

// Calls visit(entry, item) for each listed edge.
template <class Visit>
void for_each_listed_edge(const Listing& listing, const Graph& graph, const Visit& visit) {
  std::vector<bool> seen(graph.entries());
  std::string name;
  for (const Listing::Item& item : listing.edges.items) {
    name = item.name;
    std::erase(name, ' ');
    const auto edge = find_edge(graph, name);
    if (!edge) {
      throw InputError(std::format(
          "{} is not an edge of this model, which has {}. An edge leads to a later MLP, to logits, "
          "or to a later head's <q>, <k> or <v>, as in m0->a1.h0<v>",
          quote(item.name), describe(graph)));
    }
    const std::size_t entry = graph.entry(edge->source, edge->destination);
    if (seen[entry]) refuse_repeat(item.name);
    seen[entry] = true;
    visit(entry, item);
  }
}

bool flagged(const Listing::Item& item) {
  if (!item.in_graph) throw InputError(std::format(R"({} has no "in_graph")", quote(item.name)));
  return *item.in_graph;
}

bool is_informative(double score) { return score != 0 && !std::isnan(score); }

// Returns [sources] scores, or an empty vector if the file scores no head or MLP.
std::vector<double> listed_node_scores(const Listing& listing, const Graph& graph) {
  std::vector<double> scores(graph.sources(), kNoScore);
  for (const Listing::Item& item : listing.nodes.items) {
    if (item.name == "logits") continue;
    const auto named = listing.nodes.form == Form::NodeScores ? circuitkit_node : node_named;
    double& score = scores[named(graph, item.name)];
    if (!std::isnan(score)) refuse_repeat(item.name);
    score = item.score;
  }
  if (std::ranges::none_of(std::span(scores).subspan(1), is_informative)) scores.clear();
  return scores;
}

// Marks the edges that the file leaves out. If only nodes are ranked, and each has a score or a listed edge,
// the marks would change nothing but the result key, so those edges keep a score of 0.
void mark_unlisted(Scores& scores, const std::vector<bool>& listed, Level level) {
  const Graph& graph = scores.graph;
  std::vector<bool> has_edge(graph.sources());
  has_edge[Graph::kInput] = true;  // `input` is never ranked
  for_each_edge(graph, [&](int source, int destination) {
    if (listed[graph.entry(source, destination)]) has_edge[source] = true;
  });
  if (level == Level::Node && (!scores.nodes.empty() || !std::ranges::contains(has_edge, false))) return;
  for_each_edge(graph, [&](int source, int destination) {
    const std::size_t entry = graph.entry(source, destination);
    if (!listed[entry]) scores.edges[entry] = kUnlisted;
  });
}

Scores scores_in(const Listing& listing, const ModelShape& model, Level level) {
  if (listing.is_of_neurons() ? listing.neuron_scores.empty()
                              : is_hand_written(listing) || listing.nodes.form == Form::Removed) {
    throw InputError("a list of names has no scores to rank; name it with `file:` in place of `scores:`");
  }
  if (listing.is_of_neurons() != (level == Level::Neuron)) {
    throw InputError(listing.is_of_neurons()
                         ? "only neurons are scored; give this circuit `levels: neuron`"
                         : "no neuron is scored; give this circuit `levels: edge` or `levels: node`");
  }
  if (level == Level::Neuron) return listed_neuron_scores(listing, model);
  if (listing.nodes.form != Form::NodeScores) check_shape(listing, model);
  const Graph& graph = model.graph;
  Scores scores{graph, std::vector<double>(graph.entries()), listed_node_scores(listing, graph)};
  const bool needs_edges = level == Level::Edge || scores.nodes.empty();
  std::vector<bool> listed(graph.entries());
  for_each_listed_edge(listing, graph, [&](std::size_t entry, const Listing::Item& item) {
    if (needs_edges && std::isnan(item.score)) refuse_unscored(item.name);
    scores.edges[entry] = item.score;
    listed[entry] = true;
  });
  if (std::ranges::none_of(scores.edges, is_informative)) {
    if (scores.nodes.empty())
      throw InputError("every score is 0 or missing; a fixed circuit is named with `file:`");
    if (needs_edges) throw InputError("only nodes are scored; give this circuit `levels: node`");
    scores.edges.clear();
  } else {
    mark_unlisted(scores, listed, level);
  }
  for (int node = Graph::kInput + 1; !needs_edges && node < graph.sources(); ++node) {
    if (std::isnan(scores.nodes[node])) refuse_unscored(node_name(graph, node));
  }
  return scores;
}

Circuit listed_edges(const Listing& listing, const Graph& graph) {
  std::vector<bool> edges(graph.entries());
  for_each_listed_edge(listing, graph,
                       [&](std::size_t entry, const Listing::Item& item) { edges[entry] = flagged(item); });
  return Circuit::of_edges(graph, std::move(edges));
}

Circuit listed_nodes(const Listing& listing, const Graph& graph) {
  std::map<int, std::set<std::string>> listed;  // Each node's positions. "" stands for all positions.
  for (const Listing::Item& item : listing.nodes.items) {
    if (item.name == "input" || item.name == "logits" || !flagged(item)) continue;
    const std::size_t at = item.name.find('@');
    const int node = node_named(graph, std::string_view(item.name).substr(0, at));
    if (node == Graph::kInput || at + 1 == item.name.size()) {
      throw InputError(
          std::format("{}: a position is written after a head or an MLP, as in a5.h5@S2", quote(item.name)));
    }
    std::set<std::string>& positions = listed[node];
    const bool is_new = positions.insert(at == std::string::npos ? "" : item.name.substr(at + 1)).second;
    if (!is_new) refuse_repeat(item.name);
    if (positions.size() > 1 && positions.contains("")) {
      throw InputError(std::format("{} is listed both with and without a position", node_name(graph, node)));
    }
  }
  std::vector<bool> nodes(graph.sources());
  Circuit::Positions named;
  for (const auto& [node, positions] : listed) {
    nodes[node] = true;
    if (!positions.contains("")) named[node].assign_range(positions);
  }
  return Circuit::of_nodes(graph, std::move(nodes), std::move(named));
}

Circuit remaining_nodes(const Listing& listing, const Graph& graph) {
  std::vector<bool> nodes(graph.sources(), true);
  for (const Listing::Item& item : listing.nodes.items) nodes[circuitkit_node(graph, item.name)] = false;
  return Circuit::of_nodes(graph, std::move(nodes));
}

Circuit hand_written_circuit(const Listing& listing, const ModelShape& model) {
  if (!listing.other_key.empty()) {
    throw InputError(std::format(R"(unknown key {}; a circuit lists "nodes", "edges" or "neurons")",
                                 quote(listing.other_key)));
  }
  const std::array forms{listing.edges.form, listing.nodes.form, listing.neurons.form};
  if (std::ranges::count(forms, Form::Absent) < 2)
    throw InputError(R"(a circuit lists only one of "nodes", "edges" and "neurons")");
  const Level level = listing.is_of_neurons()             ? Level::Neuron
                      : listing.nodes.form == Form::Names ? Level::Node
                                                          : Level::Edge;
  if (!listing.level.empty() && listing.level != name_in(kLevels, level))
    throw InputError(std::format(R"("level" is {}, which is not what the file lists)", quote(listing.level)));
  if (level == Level::Neuron) return listed_neurons(listing, model);
  if (!listing.cfg.empty()) check_shape(listing, model);
  return level == Level::Node ? listed_nodes(listing, model.graph) : listed_edges(listing, model.graph);
}

// An edge-level file is read by its edges, so switching a node off would otherwise have no effect.
void check_node_flags(const Listing& listing, const Circuit& circuit) {
  for (const Listing::Item& item : listing.nodes.items) {
    const auto node = find_node(circuit.graph(), item.name);
    if (!node || item.in_graph != false || !circuit.nodes()[*node]) continue;
    throw InputError(std::format(
        R"(contradicts itself: {} is not "in_graph", but one of its edges is; switch its edges off too, or the node on)",
        quote(item.name)));
  }
}

// A node-level file is read by its nodes, so switching an edge off would otherwise have no effect.
void check_edge_flags(const Listing& listing, const Circuit& circuit) {
  for_each_listed_edge(listing, circuit.graph(), [&](std::size_t entry, const Listing::Item& item) {
    if (item.in_graph != false || !circuit.edges()[entry]) return;
    throw InputError(std::format(
        R"(contradicts itself: {} is not "in_graph", but both of its ends are; remove "edges" to choose by nodes, or set "level" to "edge")",
        quote(item.name)));
  });
}

Circuit circuit_in(const Listing& listing, const ModelShape& model) {
  if (listing.is_of_neurons()) return hand_written_circuit(listing, model);
  if (listing.nodes.form == Form::Absent && listing.edges.form == Form::Absent) {
    throw InputError(R"(has neither "nodes" nor "edges" nor "neurons")");
  }
  if (listing.nodes.form == Form::NodeScores)
    throw InputError("holds CircuitKit's scores; name it with `scores:` and `levels: node`");
  if (listing.nodes.form == Form::Removed) return remaining_nodes(listing, model.graph);
  if (is_hand_written(listing)) return hand_written_circuit(listing, model);
  check_shape(listing, model);
  if (value_in(kLevels, listing.level) == Level::Node) {
    Circuit circuit = listed_nodes(listing, model.graph);
    check_edge_flags(listing, circuit);
    return circuit;
  }
  Circuit circuit = listed_edges(listing, model.graph);
  check_node_flags(listing, circuit);
  // A file that has scores, or that flags only nodes, is seldom meant as the empty circuit.
  const auto has_score = [](const Listing::Item& item) { return is_informative(item.score); };
  if (listing.level.empty() && count_edges(circuit) == 0 &&
      (std::ranges::any_of(listing.edges.items, has_score) ||
       std::ranges::any_of(listing.nodes.items, has_score) ||
       count_nodes(listed_nodes(listing, model.graph)) > 0)) {
    throw InputError(
        R"(no edge is "in_graph". Rank its scores with `scores:`, or list nodes as {"nodes": ["m0"]})");
  }
  return circuit;
}

}  // namespace

void refuse_repeat(std::string_view name) {
  throw InputError(std::format("{} is listed twice", quote(name)));
}

void refuse_unscored(std::string_view name) {
  throw InputError(std::format("the score of {} is missing, NaN or infinite", quote(name)));
}

Scores read_scores(const std::filesystem::path& path, const ModelShape& model, Level level) {
  return with_listing(path, model, [&](const Listing& listing) { return scores_in(listing, model, level); });
}

Circuit read_circuit(const std::filesystem::path& path, const ModelShape& model) {
  return with_listing(path, model, [&](const Listing& listing) { return circuit_in(listing, model); });
}

}  // namespace circuitsweep
