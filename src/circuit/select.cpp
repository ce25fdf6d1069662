#include "circuit/select.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <queue>
#include <span>
#include <stdexcept>

#include "circuit/edges.h"
#include "circuit/names.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

using Member = std::uint32_t;
using Candidate = std::pair<double, Member>;  // the negated key first, so that the least is the best

Candidate candidate(double score, std::size_t member, Ranking ranking) {
  return {ranking == Ranking::Signed ? -score : -std::abs(score), static_cast<Member>(member)};
}

std::vector<Member> best_first(std::vector<Candidate> candidates) {
  std::ranges::sort(candidates);
  std::vector<Member> members(candidates.size());
  std::ranges::transform(candidates, members.begin(), &Candidate::second);
  return members;
}

[[noreturn]] void refuse_to_rank(const std::string& name, double score) {
  throw NumericError(std::format("{} has the score {}, which cannot be ranked", name, score));
}

std::vector<Member> rank_nodes(const Scores& scores, Ranking ranking) {
  const std::vector<double> nodes = node_scores(scores);
  if (nodes.empty()) throw InputError("neither nodes nor edges were scored");
  std::vector<Candidate> candidates;
  for (int node = Graph::kInput + 1; node < scores.graph.sources(); ++node) {
    if (!std::isfinite(nodes[node])) refuse_to_rank(node_name(scores.graph, node), nodes[node]);
    candidates.push_back(candidate(nodes[node], node, ranking));
  }
  return best_first(std::move(candidates));
}

// An edge becomes a candidate once the node that it feeds has a chosen edge out.
std::vector<Member> grow_from_logits(const Scores& scores) {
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
        candidates.push(candidate(scores.edges[entry], entry, Ranking::Absolute));
      }
    }
  };
  std::vector<Member> members;
  reach_node(fed[graph.logits()]);
  while (!candidates.empty()) {
    members.push_back(candidates.top().second);
    candidates.pop();
    const int source = static_cast<int>(members.back() / graph.destinations());
    if (!reached[source]) reach_node(source);
  }
  return members;
}

std::vector<Member> rank_edges(const Scores& scores, Ranking ranking) {
  if (scores.edges.empty()) throw InputError("only nodes were scored, so edges cannot be ranked");
  const Graph& graph = scores.graph;
  std::vector<Candidate> candidates;
  candidates.reserve(graph.edges());
  for_each_edge(graph, [&](int source, int destination) {
    const std::size_t entry = graph.entry(source, destination);
    if (!std::isfinite(scores.edges[entry])) {
      refuse_to_rank(edge_name(graph, {source, destination}), scores.edges[entry]);
    }
    candidates.push_back(candidate(scores.edges[entry], entry, ranking));
  });
  return ranking == Ranking::Greedy ? grow_from_logits(scores) : best_first(std::move(candidates));
}

// Pruning's fixed point: the nodes on a path from input to logits. `links` is [node, node], with logits as
// the last node. Nodes are in topological order, so one pass each way is enough.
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
  const auto width = static_cast<Member>(graph.destinations());
  const std::size_t nodes = graph.sources() + 1;
  const std::vector<int> fed = fed_nodes(graph);
  std::vector<std::uint8_t> links(nodes * nodes);
  for (const Member entry : entries) links[entry / width * nodes + fed[entry % width]] = 1;
  const std::vector<std::uint8_t> connected = connected_nodes(links, nodes);

  std::vector<bool> edges(graph.entries());
  for (const Member entry : entries) {
    if ((connected[entry / width] & connected[fed[entry % width]]) != 0) edges[entry] = true;
  }
  return Circuit::of_edges(graph, std::move(edges));
}

}  // namespace

std::size_t member_count(const Graph& graph, Level level) {
  return level == Level::Edge ? graph.edges() : graph.sources() - 1;
}

Order rank(const Scores& scores, Level level, Ranking ranking) {
  return {scores.graph, level,
          level == Level::Edge ? rank_edges(scores, ranking) : rank_nodes(scores, ranking)};
}

std::vector<double> ranking_keys(const Scores& scores, Level level, Ranking ranking) {
  std::vector<double> keys;
  if (level == Level::Node) {
    keys = node_scores(scores);
    keys.erase(keys.begin());  // input
  } else {
    for_each_edge(scores.graph, [&](int source, int destination) {
      keys.push_back(scores.edges[scores.graph.entry(source, destination)]);
    });
  }
  for (double& key : keys) key = candidate(key, 0, ranking).first;
  return keys;
}

Circuit top(const Order& order, std::size_t count) {
  if (count > order.members.size()) throw std::out_of_range("a circuit larger than its graph");
  const auto chosen = std::span(order.members).first(count);
  if (order.level == Level::Edge) return pruned_circuit(order.graph, chosen);
  std::vector<bool> nodes(order.graph.sources());
  for (const Member node : chosen) nodes[node] = true;
  return Circuit::of_nodes(order.graph, std::move(nodes));
}

std::size_t count_nodes(const Circuit& circuit) { return std::ranges::count(circuit.nodes(), true); }
std::size_t count_edges(const Circuit& circuit) { return std::ranges::count(circuit.edges(), true); }

}  // namespace circuitsweep
