#pragma once

// A patched pass, and the memory that it takes.

#include <cstdint>
#include <span>

#include "engine/schedule.h"
#include "engine/token_batch.h"

namespace circuitsweep::engine {

// How many [rows, width] matrices of each kind the circuits of one pass need.
struct PassExtent {
  std::int64_t circuits = 0;
  std::int64_t slots = 0;  // private ones
  std::int64_t scales = 0;
  std::int64_t inputs = 0;
  std::int64_t projections = 0;
  std::int64_t heads = 0;

  static PassExtent largest(const Architecture& model);  // the most that one circuit can need
  PassExtent with(const Schedule& schedule) const;       // this extent plus one more circuit
};

struct PassBuffers {
  // Stacks of [rows, width] matrices.
  struct Attention {
    Attention(Arena& arena, const Architecture& model, const PassExtent& extent, std::int64_t rows);
    Tensor inputs;
    Tensor projections;
    Tensor z_deltas;
  };
  // Matrices that hold the circuits' rows one after another.
  struct Mlp {
    Mlp(Arena& arena, const Architecture& model, std::int64_t rows);
    Tensor inputs;
    Tensor hidden;
    Tensor activated;
    Tensor product;
  };

  PassBuffers(Arena& arena, const Architecture& model, const PassExtent& extent, std::int64_t rows);

  Tensor deltas;  // [slots, rows, d_model]
  Tensor scales;  // [rows, scales]
  // These three take turns in the same memory.
  Attention attention;
  Mlp mlp;
  Tensor final;  // [circuits, rows, d_model]
};

// Runs circuits side by side, a sublayer at a time, so that a GPU's launches do not grow with their number.
// Gives the final streams, [circuits, batch.tokens.last_rows, d_model], which lie in the workspace.
Tensor run_patched_pass(Context& context, const TokenBatch& batch,
                        std::span<const Schedule* const> schedules);

}  // namespace circuitsweep::engine
