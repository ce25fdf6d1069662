#include "engine/removal_schedules.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <stdexcept>
#include <utility>

namespace circuitsweep::engine {
namespace {

// The largest of the circuits, which needs every node that the others need.
Circuit after_first_removal(const Graph& graph, const Circuit& circuit, const Removals& removals) {
  const auto [destination, end_source, count] = removals;
  const auto is_held = [&](int source) { return circuit.edges()[graph.entry(source, destination)]; };
  if (circuit.graph() != graph || circuit.level() != Level::Edge || destination < 0 ||
      destination > graph.logits() || count < 1 || count > end_source ||
      end_source > graph.reach(destination) ||
      !std::ranges::all_of(std::views::iota(end_source - count, end_source), is_held))
    throw std::invalid_argument("the edges to remove must be edges of the circuit");
  std::vector<bool> edges = circuit.edges();
  edges[graph.entry(end_source - 1, destination)] = false;
  return Circuit::of_edges(graph, std::move(edges));
}

// The last depth before which every source is among `sources`, and gives its unpatched output. That depth has
// at most `limit` sources before it.
Depth whole_depth(const Liveness& live, const Sources& sources, int limit) {
  int leading = 0;
  while (leading < std::min<std::int64_t>(limit, std::ssize(sources)) && sources[leading] == leading &&
         live.from_reference[leading])
    ++leading;
  Depth depth = Depth::embedding();
  while (depth.next().sources(live.graph) <= leading) depth = depth.next();
  return depth;
}

// Indexed like Liveness::nodes: whether the node is `first`, or is reached from it. The logits always are.
std::vector<bool> reached_from(const Liveness& live, int first) {
  std::vector<bool> reached(live.nodes.size());
  reached[first] = true;
  reached.back() = true;
  for (int index = 0; index < live.graph.destinations(); ++index) {
    if (std::ranges::any_of(live.sources[index], [&](int source) { return reached[source]; }))
      reached[live.graph.node_of(index)] = true;
  }
  return reached;
}

class RemovalCompiler {
 public:
  RemovalCompiler(const Architecture& model, const Circuit& circuit, const Removals& removals, bool shifted)
      : model_(model),
        removals_(removals),
        live_(after_first_removal(Graph::of(model), circuit, removals), Intervention{}, shifted),
        reached_(reached_from(live_, live_.graph.node_of(removals.destination))),
        lender_slots_(SlotMap::initial(model)),
        borrower_slots_(lender_slots_),
        end_slot_(total_slot(model) + 1) {}

  RemovalSchedules compile() && {
    read_streams_whole();
    live_.find_needs();
    RemovalSchedules schedules{.lender = compile_lender()};
    for (int removed = 1; removed <= removals_.count; ++removed) {
      std::erase(live_.sources[removals_.destination], removals_.end_source - removed);
      reuse_slots(model_, schedules.borrowers.emplace_back(list_work(model_, live_, borrower_slots_)));
    }
    return schedules;
  }

 private:
  // A destination that reads all the sources before some depth reads one StreamSlot in their place.
  void read_streams_whole() {
    for (int index = 0; index < live_.graph.destinations(); ++index) {
      if (live_.destination(index) == Need::Nowhere) continue;
      Sources& sources = live_.sources[index];
      const int limit =
          index == removals_.destination ? removals_.end_source - removals_.count : live_.graph.sources();
      const Depth depth = whole_depth(live_, sources, limit);
      if (depth == Depth::embedding()) continue;
      sources.erase(sources.begin(), sources.begin() + depth.sources(live_.graph));
      const auto [stream, fresh] = stream_slots_.try_emplace(depth, end_slot_);
      if (fresh) ++end_slot_;
      lender_slots_.streams[index] = stream->second;
      borrower_slots_.streams[index] = borrowed(stream->second);
    }
  }

  // The lender never reuses a slot, since it does not know when the borrowers read it.
  Schedule compile_lender() {
    Liveness common = live_;
    for (int node = Graph::kInput + 1; node < std::ssize(common.nodes); ++node) {
      if (reached_[node]) common.nodes[node] = Need::Nowhere;
      if (common.nodes[node] == Need::Nowhere) continue;
      lender_slots_.sources[node] = end_slot_;
      borrower_slots_.sources[node] = borrowed(end_slot_++);
    }
    Schedule lender = list_work(model_, common, lender_slots_);
    for (const auto [depth, slot] : stream_slots_) lender.streams.push_back({.depth = depth, .slot = slot});
    lender.slots = end_slot_ - shared_slots(model_);
    return lender;
  }

  const Architecture& model_;
  Removals removals_;
  Liveness live_;
  std::vector<bool> reached_;
  SlotMap lender_slots_;
  SlotMap borrower_slots_;
  std::map<Depth, int> stream_slots_;
  int end_slot_;  // of the lender
};

}  // namespace

RemovalSchedules compile(const Architecture& model, const Circuit& circuit, const Removals& removals,
                         bool shifted) {
  return RemovalCompiler(model, circuit, removals, shifted).compile();
}

}  // namespace circuitsweep::engine
