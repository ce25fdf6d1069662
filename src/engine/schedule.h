#pragma once

// A circuit under an intervention, compiled into the least work that gives its logits.
//
// An edge is live if it carries this run's own value. A node is needed if its output can differ from its
// fixed value and can reach the logits along live edges. That difference, computed or given, goes to a slot,
// and a destination's input is its fixed input plus the slots of its live edges.

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "circuitsweep/circuit.h"
#include "circuitsweep/intervention.h"
#include "engine/liveness.h"
#include "kernels/mix.h"

namespace circuitsweep::engine {

// All the circuits of a pass share the first slots: the input's difference and, behind post-attention
// norms, each layer's fixed sum of heads.
inline constexpr int kInputSlot = 0;
inline int head_sum_slot(int layer) { return 1 + layer; }
inline int shared_slots(const Architecture& model) { return model.post_norms ? 1 + model.layers : 1; }

// A sum of slots. Here and below, `last_only` marks what is needed at the prompts' last tokens alone.
struct Mixture {
  std::vector<kernels::MixTerm> terms;
  bool last_only = false;
  int out = 0;  // for a running total, its slot; for a subset of heads, its first column of scales
};

// The destinations that read the stream at one depth. Those with the same live sources share an input.
// Where most edges are live, an input is a running total of all the differences less the others.
struct Stage {
  std::vector<Mixture> total;  // its update, if any
  std::vector<Mixture> inputs;
};

struct NodeStep {
  int source = 0;
  int slot = 0;
  bool last_only = false;
  bool given = false;  // its difference is that between the part's two runs
};

struct Projection {
  int input = 0;   // of the layer's attention stage
  int column = 0;  // see HeadLayout
  bool last_only = false;
};

struct HeadStep {
  static constexpr int kFixed = -1;
  NodeStep node;
  int head = 0;
  std::array<int, 3> projections{kFixed, kFixed, kFixed};  // of q, k and v
};

// Sums taken as one matrix product: slot `out` + i = Σ_j weights[i][j] · the circuit's j-th own slot.
struct DenseSums {
  std::vector<float> weights;  // [sums, slots]; empty where the layer has none
  int slots = 0;
  int out = 0;
};

struct LayerSchedule {
  DenseSums dense;  // after the running total, and before the inputs that read them
  Stage attention;
  std::vector<Projection> projections;
  std::vector<HeadStep> heads;
  std::vector<Mixture> subsets;  // of `heads`, as later destinations see them through a post-attention norm
  Stage mlp;
  std::optional<NodeStep> mlp_node;
};

struct Schedule {
  enum class Outcome { Fixed, Own, Computed };  // the fixed run's logits, the unpatched run's, or neither
  Outcome outcome = Outcome::Computed;
  std::vector<LayerSchedule> layers;
  Stage logits;
  int slots = 0;        // beyond the shared ones
  int dense_slots = 0;  // the first of those, which products read whole, used or not
  int scales = 0;       // columns
  // These nodes' outputs are live at the named positions alone or, unless `live_at_named`, everywhere else.
  std::map<int, std::vector<std::string>> positions;
  bool live_at_named = true;
};

Schedule compile(const Architecture& model, const Circuit& circuit, Intervention intervention);
// Where a layer's q, k and v inputs hold at least `share` of their possible terms, gives them DenseSums.
void densify(const Architecture& model, double share, Schedule& schedule);

// For a part whose base is the clean prompt, which it shares up to the changed layer.
Schedule compile(const Architecture& model, Knockout knockout);

}  // namespace circuitsweep::engine
