#pragma once

// The memory of a patched pass.

#include <cstdint>

#include "engine/memory.h"
#include "engine/schedule.h"

namespace circuitsweep::engine {

// How many [rows, width] matrices of each kind some circuits need to share a pass.
struct PassExtent {
  std::int64_t circuits = 0;
  std::int64_t slots = 0;  // beyond the shared ones
  std::int64_t scales = 0;
  std::int64_t inputs = 0;
  std::int64_t projections = 0;
  std::int64_t heads = 0;

  static PassExtent largest(const Architecture& model);  // that one circuit can need
  PassExtent with(const Schedule& schedule) const;
};

// Attention's, the MLP's and the final streams overlay each other.
struct PassBuffers {
  PassBuffers(Arena& arena, const Architecture& model, const PassExtent& extent, std::int64_t rows);

  Tensor deltas;
  Tensor scales;
  // Of attention:
  Tensor inputs;
  Tensor projections;
  Tensor z_deltas;
  // Of the MLP, with the circuits' rows one after another:
  Tensor mlp_input;
  Tensor hidden;
  Tensor activated;
  Tensor product;
  Tensor final;
};

std::int64_t patched_pass_bytes(const Architecture& model, at::ScalarType operand, const PassExtent& extent,
                                std::int64_t rows);

}  // namespace circuitsweep::engine
