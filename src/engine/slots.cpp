#include <vector>

#include "engine/schedule.h"

namespace circuitsweep::engine {
namespace {

// Calls read(slot) and write(slot) for the nodes' slots, in the order in which a pass reads and writes them.
template <class Read, class Write>
void visit_slots(Schedule& schedule, Read read, Write write) {
  const auto read_sum = [&](SlotSum& sum) {
    for (kernels::MixTerm& term : sum.terms) read(term.slot);
  };
  const auto read_inputs = [&](Inputs& inputs) {
    if (inputs.new_total) read_sum(*inputs.new_total);
    for (SlotSum& sum : inputs.sums) read_sum(sum);
  };
  for (LayerSchedule& layer : schedule.layers) {
    read_inputs(layer.attention);
    for (HeadWork& head : layer.heads) write(head.node.slot);
    for (HeadSubset& subset : layer.subsets) read_sum(subset.heads);
    read_inputs(layer.mlp_input);
    if (layer.mlp) write(layer.mlp->slot);
  }
  read_inputs(schedule.logits);
}

}  // namespace

void reuse_slots(const Architecture& model, Schedule& schedule) {
  const int first = total_slot(model) + 1;  // the slots before this one keep their numbers
  std::vector<int> readers(first + Graph::of(model).sources());
  visit_slots(
      schedule,
      [&](int slot) {
        if (slot >= first) ++readers[slot];
      },
      [](int) {});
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
  schedule.slots = end - shared_slots(model);
}

}  // namespace circuitsweep::engine
