#pragma once

// What the cells of a map have to compute. A patch cannot change the tokens before it, so each cell runs each
// target's corrupted prompt from its first patched token on, and takes earlier keys and values from the
// corrupted run.

#include <cstdint>
#include <span>
#include <vector>

#include "circuitsweep/map.h"
#include "engine/packing.h"
#include "engine/wiring.h"

namespace circuitsweep::engine {

// One target's corrupted prompt under one slice.
struct PatchedPrompt {
  int slice = 0;
  int target = 0;
  Span patched;
  int rows = 0;  // those that it adds to the prompts before it
};

// A name and a number can stand for the same tokens of a target, which is then run for one of the slices
// alone.
struct RepeatedPrompt {
  int slice = 0;
  int target = 0;
  int same_as = 0;  // the slice that it is run for
};

// The cells of one layer of one map. They start at the same step of the model, so they can share a pass.
struct MapLayer {
  Map map = Map::Residual;
  int layer = 0;
  std::vector<PatchedPrompt> prompts;  // without those that the patch cannot change
  std::vector<RepeatedPrompt> repeats;

  Sublayer patched_sublayer(const Architecture& model) const {
    return map == Map::Mlp ? Sublayer::mlp(model, layer) : Sublayer::attention(layer);
  }
  // Whole sublayers run from this depth on.
  Depth start(const Architecture& model) const {
    return map == Map::Residual ? patched_sublayer(model).before : patched_sublayer(model).after;
  }
};

// Throws InputError for a slice that the model does not have.
std::vector<MapLayer> map_layers(const Architecture& model, std::span<const Target> targets,
                                 std::span<const Slice> slices);

}  // namespace circuitsweep::engine
