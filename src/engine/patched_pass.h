#pragma once

#include <span>

#include "engine/part.h"
#include "engine/pass_buffers.h"

namespace circuitsweep::engine {

// Runs circuits side by side, a layer at a time, so that launches do not grow with their number. Gives
// the final streams, [circuits, part.tokens.last_rows, d_model], in the workspace.
Tensor run_patched_pass(Context& context, const Part& part, std::span<const Schedule* const> schedules);

}  // namespace circuitsweep::engine
