#include "engine/schedule.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>

#include "kernels/heads.h"

namespace circuitsweep::engine {
namespace {

using kernels::MixTerm;
using Sources = std::vector<int>;  // ascending

// Turns one sum of sources into another.
struct Change {
  Sources added;
  Sources removed;

  std::size_t size() const { return added.size() + removed.size(); }
};

// Gives every needed node a slot of its own; reuse_slots then folds them.
class Compiler {
 public:
  Compiler(const Architecture& model, const Liveness& live, Schedule& schedule)
      : model_(model), graph_(live.graph), live_(live), schedule_(schedule) {}

  void compile() {
    schedule_.layers.resize(model_.layers);
    for (int layer = 0; layer < model_.layers; ++layer) {
      compile_attention(layer);
      if (live_.nodes[graph_.mlp(layer)] == Need::Nowhere) continue;
      schedule_.layers[layer].mlp_node = node_step(graph_.mlp(layer));
      if (!live_.given[graph_.mlp(layer)]) schedule_.layers[layer].mlp = stage({graph_.mlp_input(layer)});
    }
    schedule_.logits = stage({graph_.logits()});
    schedule_.slots = graph_.sources();
  }

 private:
  int total_slot() const { return shared_slots(model_); }
  int slot_of(int source) const { return source == Graph::kInput ? kInputSlot : total_slot() + source; }
  NodeStep node_step(int source) const {
    return {source, slot_of(source), live_.nodes[source] == Need::LastToken, live_.given[source]};
  }

  // The layer whose post-attention norm a source passes through, or -1.
  int normed_layer(int source) const {
    const int layer = (source - 1) / (graph_.heads + 1);
    return model_.post_norms && source != Graph::kInput && source != graph_.mlp(layer) ? layer : -1;
  }

  // `inputs` holds a destination for each distinct set of sources: one that is needed at the most tokens.
  int input_for(int destination, std::vector<int>& inputs) const {
    const auto same = std::ranges::find_if(
        inputs, [&](int other) { return live_.sources[other] == live_.sources[destination]; });
    if (same == inputs.end()) {
      inputs.push_back(destination);
      return static_cast<int>(inputs.size()) - 1;
    }
    if (live_.destination(destination) == Need::Everywhere) *same = destination;
    return static_cast<int>(same - inputs.begin());
  }

  void compile_attention(int layer) {
    const kernels::HeadLayout layout{model_.heads, model_.kv_heads, model_.d_head};
    LayerSchedule& steps = schedule_.layers[layer];
    std::vector<int> inputs;
    std::map<std::pair<int, int>, int> projections;  // query heads that read the same input share a k or v
    for (int head = 0; head < model_.heads; ++head) {
      if (live_.nodes[graph_.head(layer, head)] == Need::Nowhere) continue;
      HeadStep& step = steps.heads.emplace_back(HeadStep{node_step(graph_.head(layer, head)), head});
      for (int port = 0; port < 3; ++port) {
        const int destination = graph_.head_input(layer, head, static_cast<Port>(port));
        if (live_.sources[destination].empty()) continue;
        const Projection projection{input_for(destination, inputs), layout.column(port, head),
                                    live_.destination(destination) == Need::LastToken};
        const auto [found, fresh] = projections.try_emplace({projection.input, projection.column},
                                                            static_cast<int>(projections.size()));
        if (fresh) steps.projections.push_back(projection);
        step.projections[port] = found->second;
      }
    }
    steps.attention = stage(inputs);
  }

  Stage stage(const std::vector<int>& destinations) {
    Stage result;
    if (destinations.empty()) return result;
    Sources everything;
    for (int source = 0; source < graph_.reach(destinations.front()); ++source) {
      if (live_.nodes[source] == Need::Everywhere) everything.push_back(source);
    }
    const auto gains_by_update = [&](int destination) {
      const Sources& wanted = live_.sources[destination];
      return live_.destination(destination) == Need::Everywhere && saves(change(everything, wanted), wanted);
    };
    if (everything != total_ && std::ranges::any_of(destinations, gains_by_update)) {
      result.total.push_back(from_total(change(total_, everything), false));
      result.total.back().out = total_slot();
      total_ = everything;
    }
    for (const int destination : destinations) {
      const Sources& wanted = live_.sources[destination];
      const bool last_only = live_.destination(destination) == Need::LastToken;
      const Change edit = change(total_, wanted);
      result.inputs.push_back(saves(edit, wanted) ? from_total(edit, last_only)
                                                  : mixture({wanted, {}}, last_only));
    }
    return result;
  }

  static bool saves(const Change& edit, const Sources& wanted) { return edit.size() + 1 < wanted.size(); }

  Change change(const Sources& from, const Sources& to) const {
    Change edit;
    std::ranges::set_difference(to, from, std::back_inserter(edit.added));
    std::ranges::set_difference(from, to, std::back_inserter(edit.removed));
    if (!model_.post_norms) return edit;
    // A norm is not linear, so where one of a layer's heads changes, all of them are exchanged.
    std::vector<bool> touched(model_.layers + 1);
    for (const Sources* list : {&edit.added, &edit.removed}) {
      for (const int source : *list) touched[normed_layer(source) + 1] = true;
    }
    const auto widen = [&](const Sources& all, const Sources& changed) {
      Sources wider;
      std::ranges::copy_if(all, std::back_inserter(wider), [&](int source) {
        const int layer = normed_layer(source);
        return layer < 0 ? std::ranges::binary_search(changed, source) : touched[layer + 1];
      });
      return wider;
    };
    return {widen(to, edit.added), widen(from, edit.removed)};
  }

  Mixture from_total(const Change& edit, bool last_only) {
    Mixture sum = mixture(edit, last_only);
    if (!total_.empty()) sum.terms.push_back({total_slot()});
    return sum;
  }

  Mixture mixture(const Change& edit, bool last_only) {
    Mixture sum{.last_only = last_only};
    add_terms(edit.added, 1, sum);
    add_terms(edit.removed, -1, sum);
    return sum;
  }

  void add_terms(const Sources& sources, float sign, Mixture& sum) {
    for (auto next = sources.begin(); next != sources.end();) {
      const int layer = normed_layer(*next);
      if (layer < 0) {
        sum.terms.push_back({slot_of(*next++), sign});
        continue;
      }
      const auto end = std::lower_bound(next, sources.end(), graph_.mlp(layer));
      const int scale = subset_scale(layer, {next, end}, sum.last_only);
      for (; next != end; ++next) sum.terms.push_back({slot_of(*next), sign, scale});
      sum.terms.push_back({head_sum_slot(layer), sign, scale + 1});
    }
  }

  int subset_scale(int layer, const Sources& heads, bool last_only) {
    std::vector<Mixture>& subsets = schedule_.layers[layer].subsets;
    const auto [found, fresh] = subsets_.try_emplace(heads, subsets.size());
    if (fresh) {
      Mixture& sum = subsets.emplace_back(Mixture{{}, true, schedule_.scales});
      for (const int head : heads) sum.terms.push_back({slot_of(head)});
      schedule_.scales += 2;
    }
    Mixture& subset = subsets[found->second];
    subset.last_only = subset.last_only && last_only;
    return subset.out;
  }

  const Architecture& model_;
  const Graph& graph_;
  const Liveness& live_;
  Schedule& schedule_;
  Sources total_;                           // what the running total holds so far
  std::map<Sources, std::size_t> subsets_;  // into their layer's list
};

// Calls read(slot) and write(slot) in the order in which a pass does.
template <class Read, class Write>
void visit_slots(Schedule& schedule, Read read, Write write) {
  const auto read_all = [&](std::vector<Mixture>& mixtures) {
    for (Mixture& sum : mixtures) {
      for (MixTerm& term : sum.terms) read(term.slot);
    }
  };
  const auto visit_stage = [&](Stage& stage) {
    read_all(stage.total);
    read_all(stage.inputs);
  };
  for (LayerSchedule& layer : schedule.layers) {
    visit_stage(layer.attention);
    for (HeadStep& step : layer.heads) write(step.node.slot);
    read_all(layer.subsets);
    visit_stage(layer.mlp);
    if (layer.mlp_node) write(layer.mlp_node->slot);
  }
  visit_stage(schedule.logits);
}

// Hands a node's slot on after its last reader, which keeps node-level circuits and knockouts in cache.
// The slots before `first` stay as they are.
void reuse_slots(Schedule& schedule, int first) {
  std::vector<int> readers(first + schedule.slots);
  visit_slots(schedule, [&](int slot) { ++readers[slot]; }, [](int) {});
  std::vector<int> renamed(readers.size());
  std::vector<int> free;
  int end = first;
  const auto read = [&](int& slot) {
    if (slot < first) return;
    if (--readers[slot] == 0) free.push_back(renamed[slot]);
    slot = renamed[slot];
  };
  const auto write = [&](int& slot) {
    if (free.empty()) free.push_back(end++);
    slot = renamed[slot] = free.back();
    free.pop_back();
  };
  visit_slots(schedule, read, write);
  schedule.slots = 1 + end - first;  // with the running total's
}

Schedule compile_live(const Architecture& model, const Liveness& live) {
  Schedule schedule;
  Compiler(model, live, schedule).compile();
  reuse_slots(schedule, shared_slots(model) + 1);
  return schedule;
}

}  // namespace

Schedule compile(const Architecture& model, const Circuit& circuit, Intervention intervention) {
  if (circuit.graph() != Graph::of(model)) throw std::invalid_argument("the circuit is for another model");
  const Liveness live(circuit, intervention);
  if (live.given.back()) return {Schedule::Outcome::Own};
  if (live.sources.back().empty()) return {Schedule::Outcome::Fixed};
  Schedule schedule = compile_live(model, live);
  schedule.positions = circuit.positions();
  schedule.live_at_named = !intervention.fixes_circuit;
  return schedule;
}

Schedule compile(const Architecture& model, Knockout knockout) {
  return compile_live(model, Liveness(Graph::of(model), knockout));
}

}  // namespace circuitsweep::engine
