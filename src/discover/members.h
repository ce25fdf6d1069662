#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "circuitsweep/engine.h"

namespace circuitsweep::discover {

// How live some members are. A member that is not listed has the weight 0.
struct MemberMask {
  std::vector<std::uint32_t> members;  // in ascending order
  std::vector<float> weights;
};

// The members of a level, numbered from 0: the edges in the order of Graph::entry, the heads and MLPs, or the
// neurons. A node's weight is that of every edge which leaves it.
class Members {
 public:
  Members(const Graph& graph, Level level);

  std::size_t size() const { return entries_.size(); }
  int source(std::size_t member) const;  // the node whose output the member carries, or is part of

  std::vector<std::uint32_t> all() const;                   // in ascending order
  MemberMask whole_mask(std::vector<float> weights) const;  // lists every member

  // The gradients are by listed member.
  MaskedRun run(Engine& engine, const Reference& reference, const MemberMask& mask, Metric metric) const;

  // By pair, the metric of the circuit with no member.
  std::vector<double> empty_values(Engine& engine, const Reference& reference, Metric metric) const;

  // As Training::scores gives them. They keep the order of `values`, and are all positive.
  std::vector<std::int64_t> scores(std::span<const double> values) const;

 private:
  MaskedRun run_nodes(Engine& engine, const Reference& reference, const MemberMask& mask,
                      Metric metric) const;

  Graph graph_;
  Level level_;
  std::vector<std::uint32_t> entries_;  // by member: its place in the table of Training::scores
};

// By listed member, the sum over the pairs of the gradients.
std::vector<double> summed_gradients(const MaskedRun& run);

}  // namespace circuitsweep::discover
