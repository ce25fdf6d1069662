#include "engine/schedule.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "engine/attention.h"
#include "engine/sums.h"

namespace circuitsweep::engine {
namespace {

// Lists the work of each sublayer. Every node gets a slot to itself, until reuse_slots renumbers them.
class Compiler {
 public:
  Compiler(const Architecture& model, const Liveness& live)
      : model_(model), graph_(live.graph), live_(live), sums_(model, live, schedule_) {}

  Schedule compile() && {
    schedule_.layers.resize(model_.layers);
    for (int layer = 0; layer < model_.layers; ++layer) {
      compile_attention(layer);
      compile_mlp(layer);
    }
    schedule_.logits = sums_.inputs({graph_.logits()});
    reuse_slots(model_, schedule_);
    return std::move(schedule_);
  }

 private:
  NodeWork node_work(int source) const {
    return {.source = source,
            .slot = initial_slot(model_, source),
            .need = live_.nodes[source],
            .from_reference = live_.from_reference[source]};
  }

  // `distinct` holds one destination for each distinct set of live sources: one that is needed at the most
  // tokens. This adds `destination` if its set is new, and gives the index of its set.
  int input_for(int destination, std::vector<int>& distinct) const {
    const auto same = std::ranges::find_if(
        distinct, [&](int other) { return live_.sources[other] == live_.sources[destination]; });
    if (same == distinct.end()) {
      distinct.push_back(destination);
      return static_cast<int>(distinct.size()) - 1;
    }
    if (live_.destination(destination) == Need::Everywhere) *same = destination;
    return static_cast<int>(same - distinct.begin());
  }

  void compile_attention(int layer) {
    LayerSchedule& work = schedule_.layers[layer];
    std::vector<int> distinct;
    // By input and column, since query heads that read the same input can share a k or a v.
    std::map<std::pair<int, int>, int> projections;
    for (int index = 0; index < model_.heads; ++index) {
      const NodeWork node = node_work(graph_.head(layer, index));
      if (node.need == Need::Nowhere) continue;
      HeadWork& head = work.heads.emplace_back(HeadWork{.node = node, .head = index});
      for (const Port port : {Port::Q, Port::K, Port::V}) {
        const int destination = graph_.head_input(layer, index, port);
        if (live_.sources[destination].empty()) continue;
        const Projection projection{.input = input_for(destination, distinct),
                                    .column = head_layout(model_).column(std::to_underlying(port), index),
                                    .need = live_.destination(destination)};
        const auto [found, fresh] = projections.try_emplace({projection.input, projection.column},
                                                            static_cast<int>(projections.size()));
        if (fresh) work.projections.push_back(projection);
        head.projections[std::to_underlying(port)] = found->second;
      }
    }
    work.attention = sums_.inputs(distinct);
  }

  void compile_mlp(int layer) {
    const NodeWork node = node_work(graph_.mlp(layer));
    if (node.need == Need::Nowhere) return;
    schedule_.layers[layer].mlp = node;
    if (!node.from_reference) schedule_.layers[layer].mlp_input = sums_.inputs({graph_.mlp_input(layer)});
  }

  const Architecture& model_;
  const Graph& graph_;
  const Liveness& live_;
  Schedule schedule_;
  SumWriter sums_;
};

}  // namespace

Schedule compile(const Architecture& model, const Circuit& circuit, Intervention intervention) {
  if (circuit.graph() != Graph::of(model)) throw std::invalid_argument("the circuit is for another model");
  const Liveness live(circuit, intervention);
  if (live.from_reference.back()) return {.outcome = Schedule::Outcome::ChangedRun};
  if (live.sources.back().empty()) return {.outcome = Schedule::Outcome::BaseRun};
  Schedule schedule = Compiler(model, live).compile();
  schedule.positions = circuit.positions();
  schedule.live_at_named = !intervention.fixes_circuit;
  return schedule;
}

Schedule compile(const Architecture& model, Knockout knockout) {
  const Liveness live(Graph::of(model), knockout);
  return Compiler(model, live).compile();
}

}  // namespace circuitsweep::engine
