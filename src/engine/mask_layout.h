#pragma once

// What a masked pass computes. It numbers the needed nodes as slots and the needed destinations as inputs,
// both in the graph's order, so that a sparse mask becomes a small dense matrix.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "circuitsweep/engine.h"
#include "engine/liveness.h"

namespace circuitsweep::engine {

struct MaskLayout {
  static constexpr int kNone = -1;

  struct Head {
    int index = 0;  // in its layer
    int slot = 0;
    Need need = Need::Everywhere;
    std::array<int, 3> inputs{kNone, kNone, kNone};  // of q, k and v; the base run has those that are missing
  };
  struct Mlp {
    int slot = 0;
    int input = 0;
  };
  // A layer's slots are, in order: the sum of its heads in the base run, if a post-norm follows and it has
  // heads; its heads; and its MLP. Its inputs are its heads' and then its MLP's.
  struct Layer {
    int first_slot = 0;
    int first_input = 0;
    int head_slots = 0;
    int head_inputs = 0;
    std::vector<Head> heads;
    std::optional<Mlp> mlp;
  };
  // Where the weight of one of the mask's edges lies. An edge that is left out has the gradient 0.
  struct Cell {
    int slot = kNone;
    int input = kNone;
  };

  // Throws InputError if the mask lists something that is not an edge, or is out of order. `shifted` is
  // FixedRun::shifted.
  MaskLayout(const Architecture& model, const Mask& mask, bool shifted);

  int inputs() const { return static_cast<int>(needs.size()); }

  std::vector<Layer> layers;
  int slots = 1;            // slot 0 is `input`
  std::vector<Need> needs;  // by input; the last input is the logits'
  std::vector<Cell> cells;  // by edge of the mask
};

}  // namespace circuitsweep::engine
