#pragma once

#include <cstdint>
#include <span>

#include "engine/part.h"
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

std::int64_t patched_pass_bytes(const Architecture& model, at::ScalarType operand, const PassExtent& extent,
                                std::int64_t rows);

// Runs circuits side by side, a layer at a time, so that launches do not grow with their number. Gives
// the final streams, [circuits, part.tokens.last_rows, d_model], in the workspace.
Tensor run_patched_pass(Context& context, const Part& part, std::span<const Schedule* const> schedules);

}  // namespace circuitsweep::engine
