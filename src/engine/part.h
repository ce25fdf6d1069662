#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/ablation.h"

namespace circuitsweep::engine {

// Gradients of different pairs must not meet in one row, so only patched runs share them.
enum class Sharing { CommonStarts, None };

// Cuts a block into runs of pairs that have about `rows` computed rows at most.
std::vector<Range> split_into_parts(const ReferenceRuns& reference, const Filling& filling, Sharing sharing,
                                    std::int64_t rows);

// Some pairs of a block, packed as the tokens at which their run can differ from the fixed one: those from
// the first difference on or, under an ablation, all. Making one uses the workspace.
struct Part {
  Part(Context& context, const ReferenceRuns& reference, Range chosen, const Filling& filling,
       Sharing sharing);

  // One layer of the prompts' own unpatched run, or of the fixed run, by this part's rows.
  kernels::Rows own_rows(const Tensor& matrix, int first = 0) const {
    return rows(matrix, own_index.data() + first);
  }
  kernels::Rows fixed_rows(const Tensor& matrix, int first = 0) const {
    return rows(matrix, fixed_index.data() + first);
  }

  Range range;
  std::span<const Pair> pairs;
  const Activations& own;
  RowsByPrompt own_prompts;
  RowsByPrompt fixed_prompts;
  Activations fixed;
  Packing packing;
  Tokens tokens;
  RowTable own_index;
  RowTable fixed_index;
};

}  // namespace circuitsweep::engine
