#pragma once

// Where prompts differ in length, a fixed edge carries its source's output at a token's partner, while
// learned positions and rotations stay the token's own. A reference run holds both of those for the partner's
// position, so its rows cannot serve as they are.

#include "engine/fixed_run.h"

namespace circuitsweep::engine {

// The run in which every node gives its output at the row's origin. Uses the workspace.
Activations run_shifted(Context& context, const ReferenceRuns& reference, const AssembledRows& rows);

// The memory of the larger of a block's two shifted runs, or 0 if every pair's prompts are equally long.
std::int64_t shifted_bytes(const Architecture& model, const TargetRows& block);

}  // namespace circuitsweep::engine
