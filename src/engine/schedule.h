#pragma once

// A circuit under an intervention, compiled into the least work that gives its logits.
//
// Each needed node (liveness.h) writes its output, less its output in the base run, to a slot. A
// destination's input is its input in the base run plus the slots of its live edges. Compiling has four
// parts:
//
//   schedule.cpp   lists the nodes and projections to compute
//   sums.cpp       writes each input as a sum of slots
//   slots.cpp      gives a slot to a later node once its last reader is done
//   densify.cpp    turns a layer's sums into a matrix product, if they have many terms

#include <array>
#include <optional>
#include <vector>

#include "circuitsweep/circuit.h"
#include "circuitsweep/intervention.h"
#include "engine/liveness.h"
#include "engine/wiring.h"
#include "kernels/portable/mix.h"

namespace circuitsweep::engine {

// All the circuits of a pass share the first slots. They hold the input's difference and, in a model with
// post-norms, each layer's sum of heads in the base run.
inline constexpr int kInputSlot = 0;
inline int head_sum_slot(int layer) { return 1 + layer; }
inline int shared_slots(const Architecture& model) { return model.post_norms ? 1 + model.layers : 1; }
// A circuit's private slots follow. The first holds its running total (sums.h).
inline int total_slot(const Architecture& model) { return shared_slots(model); }
// A source's slot before reuse_slots.
inline int initial_slot(const Architecture& model, int source) {
  return source == Graph::kInput ? kInputSlot : total_slot(model) + source;
}

// Schedules that have work in common leave it to the first schedule of their pass, the lender (removals.h).
// They name a slot of the lender by the negative of its number.
inline int borrowed(int slot) { return -slot; }
inline bool is_borrowed(int slot) { return slot < 0; }

struct SlotSum {
  std::vector<kernels::MixTerm> terms;
  Need need = Need::Everywhere;
};

// The inputs of the destinations of one sublayer, or of the logits. Destinations with the same live sources
// share one sum.
struct Inputs {
  std::optional<SlotSum> new_total;  // replaces the running total before the sums are taken
  std::vector<SlotSum> sums;
};

// A head or an MLP whose difference is needed.
struct NodeWork {
  int source = 0;
  int slot = 0;
  Need need = Need::Everywhere;
  bool from_reference = false;  // it is not computed: its difference is that between the batch's two runs
};

// One input times one head's q, k or v matrix.
struct Projection {
  int input = 0;   // an index into the layer's attention.sums
  int column = 0;  // see kernels::HeadLayout
  Need need = Need::Everywhere;
};

struct HeadWork {
  static constexpr int kFromBase = -1;  // no live edge enters the port, so the base run has its projection
  NodeWork node;
  int head = 0;
  std::array<int, 3> projections{kFromBase, kFromBase, kFromBase};  // of q, k and v, in the layer's list
};

// Some of a layer's heads, which a later destination sees through the post-attention norm. The kernel
// SubsetScales writes their two scales to the columns `first_scale` and `first_scale + 1`.
struct HeadSubset {
  SlotSum heads;
  int first_scale = 0;
};

// A dense product reads a multiple of this many slots, since cuBLAS is fastest on rows of whole 16 bytes.
inline constexpr int kDenseSlotUnit = 4;

// Sums taken as one matrix product: slot `out` + i = Σ_j weights[i][j] · the circuit's j-th private slot.
struct DenseSums {
  std::vector<float> weights;  // [sums, slots]
  int slots = 0;
  int out = 0;
};

struct LayerSchedule {
  Inputs attention;
  std::optional<DenseSums> dense;  // taken after attention.new_total, and read by attention.sums
  std::vector<Projection> projections;
  std::vector<HeadWork> heads;
  std::vector<HeadSubset> subsets;
  Inputs mlp_input;
  std::optional<NodeWork> mlp;
};

// A slot for the sum of all the differences before a depth, which the two runs' streams give at once.
struct StreamSlot {
  Depth depth;
  int slot = 0;
};

struct Schedule {
  // Where the logits come from. Only Computed needs a pass, and has the fields below.
  enum class Outcome { BaseRun, ChangedRun, Computed };
  Outcome outcome = Outcome::Computed;
  std::vector<StreamSlot> streams;
  std::vector<LayerSchedule> layers;
  Inputs logits;        // A lender has no sum here.
  int slots = 0;        // the number of private slots
  int dense_slots = 0;  // products read this many private slots, whether or not they were written
  int scales = 0;       // the number of columns of scales
  // These nodes' outputs are live only at their named positions if `live_at_named`, or else only elsewhere.
  Circuit::Positions positions;
  bool live_at_named = true;
};

// The first schedule takes its differences from the fixed run, and the second from the unpatched run.
// `shifted` is FixedRun::shifted.
Schedule compile(const Architecture& model, const Circuit& circuit, Intervention intervention,
                 bool shifted = false);
Schedule compile(const Architecture& model, Knockout knockout);

// Where a schedule finds the differences that it reads.
struct SlotMap {
  static SlotMap initial(const Architecture& model);  // with every source in its initial_slot

  std::vector<int> sources;  // A source whose slot is borrowed is not computed.
  // By destination: a StreamSlot that it reads beside its live sources.
  std::vector<std::optional<int>> streams;
};
// Lists the work of each sublayer, and leaves `slots` to the caller or to reuse_slots.
Schedule list_work(const Architecture& model, const Liveness& live, const SlotMap& slots);

// Renumbers the nodes' slots so that few are in use at once, which keeps node-level circuits and knockouts in
// the cache. compile() calls it.
void reuse_slots(const Architecture& model, Schedule& schedule);
// Gives DenseSums to each layer whose q, k and v inputs hold at least `fraction` of their possible terms.
void densify(const Architecture& model, double fraction, Schedule& schedule);

}  // namespace circuitsweep::engine
