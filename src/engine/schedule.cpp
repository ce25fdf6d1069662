#include "engine/schedule.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "engine/attention.h"
#include "engine/sums.h"

namespace circuitsweep::engine {
namespace {

class Compiler {
 public:
  Compiler(const Architecture& model, const Liveness& live, const SlotMap& slots)
      : model_(model), graph_(live.graph), live_(live), slots_(slots), sums_(model, live, slots, schedule_) {}

  Schedule compile() && {
    schedule_.layers.resize(model_.layers);
    for (int layer = 0; layer < model_.layers; ++layer) {
      compile_attention(layer);
      compile_mlp(layer);
    }
    if (live_.nodes.back() != Need::Nowhere) schedule_.logits = sums_.inputs({graph_.logits()});
    return std::move(schedule_);
  }

 private:
  NodeWork node_work(int source) const {
    return {.source = source,
            .slot = slots_.sources[source],
            .need = is_borrowed(slots_.sources[source]) ? Need::Nowhere : live_.nodes[source],
            .from_reference = live_.from_reference[source]};
  }

  // `distinct` holds one destination for each distinct set of live sources: one that is needed at the most
  // tokens. This adds `destination` if its set is new, and gives the index of its set.
  int input_for(int destination, std::vector<int>& distinct) const {
    const auto same = std::ranges::find_if(distinct, [&](int other) {
      return live_.sources[other] == live_.sources[destination] &&
             slots_.streams[other] == slots_.streams[destination];
    });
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
        if (live_.sources[destination].empty() && !slots_.streams[destination]) continue;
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
  const SlotMap& slots_;
  Schedule schedule_;
  SumWriter sums_;
};

Schedule compile_alone(const Architecture& model, const Liveness& live) {
  Schedule schedule = list_work(model, live, SlotMap::initial(model));
  reuse_slots(model, schedule);
  return schedule;
}

}  // namespace

SlotMap SlotMap::initial(const Architecture& model) {
  const Graph graph = Graph::of(model);
  SlotMap slots;
  slots.streams.resize(graph.destinations());
  for (int source = 0; source < graph.sources(); ++source)
    slots.sources.push_back(initial_slot(model, source));
  return slots;
}

Schedule list_work(const Architecture& model, const Liveness& live, const SlotMap& slots) {
  return Compiler(model, live, slots).compile();
}

Schedule compile(const Architecture& model, const Circuit& circuit, Intervention intervention, bool shifted) {
  if (circuit.graph() != Graph::of(model)) throw std::invalid_argument("the circuit is for another model");
  const Liveness live(circuit, intervention, shifted);
  if (live.from_reference.back()) return {.outcome = Schedule::Outcome::ChangedRun};
  if (live.sources.back().empty()) return {.outcome = Schedule::Outcome::BaseRun};
  Schedule schedule = compile_alone(model, live);
  schedule.positions = circuit.positions();
  schedule.live_at_named = !intervention.fixes_circuit;
  return schedule;
}

Schedule compile(const Architecture& model, Knockout knockout) {
  return compile_alone(model, Liveness(Graph::of(model), knockout));
}

}  // namespace circuitsweep::engine
