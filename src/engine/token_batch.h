#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/fixed_run.h"
#include "engine/liveness.h"

namespace circuitsweep::engine {

// Whether prompts that start alike share rows. The gradients of different pairs must not meet in one row, so
// only patched passes share them. The targets of a branch always do.
enum class Sharing { CommonStarts, WithinBranches };

// Which run a pass takes its differences from. A circuit starts from the fixed run, and adds what its live
// edges carry. `exact` starts from the unpatched run, and adds the effect of fixing one edge.
enum class BaseRun { Fixed, Unpatched };

struct BatchOptions {
  FixedRun fixed;
  Sharing sharing = Sharing::WithinBranches;
  BaseRun base = BaseRun::Fixed;
  bool idle =
      false;  // the changed run is the base run too, so a pass computes nothing but its rounding errors
};

// How many computed rows each target of a block adds to those of the targets before it.
std::vector<std::int64_t> rows_by_target(const TargetRows& block, const BatchOptions& options);

// A finished run, seen through the rows of a TokenBatch.
struct RunView {
  // The rows of one of the run's matrices that belong to the batch's rows, from `first` on.
  kernels::Rows rows(const Tensor& matrix, int first = 0) const {
    return rows_of(matrix, index.data() + first);
  }
  kernels::Rows stream(Depth depth, int first = 0) const { return rows(run.stream_at(depth), first); }

  Activations run;
  RowsByPrompt prompts;  // the run's rows
  RowTable index;        // by row of the batch: the run's row
};

// The tokens that one pass computes: those of some of a block's targets, from FixedRun::first_position on.
struct TokenBatch {
  // Uses the workspace.
  static TokenBatch of(Context& context, const ReferenceRuns& reference, Range targets,
                       const BatchOptions& options);

  // The kernel that writes `changed` less `base` to `out`, for the rows from `first` on. It takes the output
  // of `writer`, or the embedding if there is no writer. For attention it takes z, of as many heads as `out`
  // holds.
  kernels::Difference difference(const std::optional<Sublayer>& writer, const Tensor& out,
                                 int first = 0) const;

  RowSet rows_at(Need need) const;

  // For a batch that shares rows only within branches: the block's target that ends at each last row,
  // `copies` times in turn.
  std::vector<std::int32_t> targets_by_last_row(int copies = 1) const;

  Range range;  // of the block's targets
  std::span<const Target> targets;
  Side side;  // of the prompts that are patched
  Packing packing;
  Tokens tokens;
  RunView base;     // the run that BatchOptions::base names
  RunView changed;  // the other one of the fixed and the unpatched run
};

}  // namespace circuitsweep::engine
