#include "circuit/select.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <limits>
#include <queue>
#include <ranges>
#include <span>
#include <stdexcept>
#include <utility>

#include "circuit/edges.h"
#include "circuit/names.h"
#include "circuit/variants.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

using Member = std::uint32_t;
// The ranking key comes first, so the least candidate is the best.
using Candidate = std::pair<double, Member>;

double ranking_key(double score, Ranking ranking) {
  if (is_unlisted(score)) return std::numeric_limits<double>::infinity();
  return ranking == Ranking::Signed ? -score : -std::abs(score);
}

// Calls visit(member, score) for every member of the level, in the order of their indices.
template <class Visit>
void for_each_score(const Scores& scores, Level level, const Visit& visit) {
  const Graph& graph = scores.graph;
  if (level == Level::Edge) {
    if (scores.edges.empty()) throw InputError("no edge was scored, so edges cannot be ranked");
    for_each_edge(graph, [&](int source, int destination) {
      const std::size_t entry = graph.entry(source, destination);
      visit(static_cast<Member>(entry), scores.edges[entry]);
    });
  } else if (level == Level::Neuron) {
    if (scores.neurons.empty()) throw InputError("no neuron was scored, so neurons cannot be ranked");
    for (Member neuron = 0; neuron < scores.neurons.size(); ++neuron) visit(neuron, scores.neurons[neuron]);
  } else {
    const std::vector<double> nodes = node_scores(scores);
    if (nodes.empty()) throw InputError("neither nodes nor edges were scored");
    for (Member node = Graph::kInput + 1; node < nodes.size(); ++node)
      visit(node, is_unlisted_node(scores, static_cast<int>(node)) ? kUnlisted : nodes[node]);
  }
}

// The greedy order. An edge becomes a candidate once the node that it feeds has a chosen outgoing edge.
Order grow_from_logits(const Scores& scores) {
  const Graph& graph = scores.graph;
  const std::vector<int> fed = fed_nodes(graph);
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  std::vector<bool> reached(graph.sources() + 1);
  const auto reach_node = [&](int node) {
    reached[node] = true;
    for (int destination = 0; destination < graph.destinations(); ++destination) {
      if (fed[destination] != node) continue;
      for (int source = graph.reach(destination) - 1; source >= 0; --source) {
        const std::size_t entry = graph.entry(source, destination);
        candidates.emplace(ranking_key(scores.edges[entry], Ranking::Absolute), entry);
      }
    }
  };
  std::vector<Member> members;
  reach_node(fed[graph.logits()]);
  while (!candidates.empty()) {
    members.push_back(candidates.top().second);
    candidates.pop();
    const int source = graph.edge(members.back()).source;
    if (!reached[source]) reach_node(source);
  }
  // The first unlisted edge is taken only when no listed edge is left within reach.
  const auto unlisted = [&](Member entry) { return is_unlisted(scores.edges[entry]); };
  const auto unranked = static_cast<std::size_t>(members.end() - std::ranges::find_if(members, unlisted));
  return {graph, Level::Edge, std::move(members), unranked};
}

// Marks the nodes on a path from input to logits, which are the nodes that pruning keeps. `links` is [nodes,
// nodes], with logits last. Nodes are in topological order, so one pass each way is enough.
std::vector<std::uint8_t> connected_nodes(std::span<const std::uint8_t> links, std::size_t nodes) {
  std::vector<std::uint8_t> from_input(nodes);
  from_input[Graph::kInput] = 1;
  for (std::size_t node = 0; node < nodes; ++node) {
    if (from_input[node] == 0) continue;
    for (std::size_t next = node + 1; next < nodes; ++next) from_input[next] |= links[node * nodes + next];
  }
  std::vector<std::uint8_t> connected(nodes);
  connected.back() = 1;
  for (std::size_t node = nodes - 1; node-- > 0;) {
    if (from_input[node] == 0) continue;
    for (std::size_t next = node + 1; next < nodes && connected[node] == 0; ++next) {
      connected[node] = links[node * nodes + next] & connected[next];
    }
  }
  return connected;
}

Circuit pruned_circuit(const Graph& graph, std::span<const Member> entries) {
  const std::size_t nodes = graph.sources() + 1;
  const std::vector<int> fed = fed_nodes(graph);
  const auto ends = [&](Member entry) {
    const Edge edge = graph.edge(entry);
    return std::pair(edge.source, fed[edge.destination]);
  };
  std::vector<std::uint8_t> links(nodes * nodes);
  for (const auto [from, to] : entries | std::views::transform(ends)) links[from * nodes + to] = 1;
  const std::vector<std::uint8_t> connected = connected_nodes(links, nodes);

  std::vector<bool> edges(graph.entries());
  for (const Member entry : entries) {
    if (const auto [from, to] = ends(entry); (connected[from] & connected[to]) != 0) edges[entry] = true;
  }
  return Circuit::of_edges(graph, std::move(edges));
}

}  // namespace

std::size_t member_count(const Graph& graph, Level level) {
  if (level == Level::Neuron) return graph.neurons();
  return level == Level::Edge ? graph.edges() : graph.sources() - 1;
}

Order rank(const Scores& scores, Level level, Ranking ranking) {
  std::vector<Candidate> candidates;
  candidates.reserve(member_count(scores.graph, level));
  std::size_t unranked = 0;
  for_each_score(scores, level, [&](Member member, double score) {
    if (is_unlisted(score)) {
      ++unranked;
    } else if (!std::isfinite(score)) {
      throw NumericError(std::format("{} has the score {}, which cannot be ranked",
                                     member_name(scores.graph, level, member), score));
    }
    candidates.emplace_back(ranking_key(score, ranking), member);
  });
  if (level == Level::Edge && ranking == Ranking::Greedy) return grow_from_logits(scores);
  std::ranges::sort(candidates);
  return {scores.graph, level, {std::from_range, std::views::values(candidates)}, unranked};
}

std::vector<double> ranking_keys(const Scores& scores, Level level, Ranking ranking) {
  std::vector<double> keys;
  for_each_score(scores, level, [&](Member, double score) { keys.push_back(ranking_key(score, ranking)); });
  return keys;
}

Circuit top(const Order& order, std::size_t count) {
  if (count > order.members.size()) throw std::out_of_range("a circuit larger than its graph");
  const auto chosen = std::span(order.members).first(std::min(count, order.members.size() - order.unranked));
  return order.level == Level::Edge ? pruned_circuit(order.graph, chosen)
                                    : circuit_of(order.graph, order.level, chosen);
}

std::size_t count_nodes(const Circuit& circuit) { return std::ranges::count(circuit.nodes(), true); }
std::size_t count_edges(const Circuit& circuit) { return std::ranges::count(circuit.edges(), true); }
std::size_t count_neurons(const Circuit& circuit) { return std::ranges::count(circuit.neurons(), true); }

}  // namespace circuitsweep
