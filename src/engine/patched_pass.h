#pragma once

#include <span>

#include "engine/pass_buffers.h"
#include "engine/token_batch.h"

namespace circuitsweep::engine {

// Runs circuits side by side, a sublayer at a time, so that a GPU's launches do not grow with their number.
// Gives the final streams, [circuits, batch.tokens.last_rows, d_model], which lie in the workspace.
Tensor run_patched_pass(Context& context, const TokenBatch& batch,
                        std::span<const Schedule* const> schedules);

}  // namespace circuitsweep::engine
