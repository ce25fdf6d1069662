#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "engine/ablation.h"

namespace circuitsweep::engine {

// Gradients of different pairs must not meet in one row, so only patched runs share them.
enum class Sharing { CommonStarts, None };

// The run that differences are taken from, which is called the fixed one below. `exact` changes one edge
// of the clean run, so it starts from that, and the fill's values become the `own` ones.
enum class Base { Fill, Prompt };

// The computed rows that each pair of a block adds, by which it is cut into parts.
std::vector<std::int64_t> rows_by_pair(const ReferenceRuns& reference, const Filling& filling,
                                       Sharing sharing);

// Some pairs of a block, packed as the tokens at which their run can differ from the fixed one: those from
// the first difference on or, under an ablation, all. Making one uses the workspace.
struct Part {
  Part(Context& context, const ReferenceRuns& reference, Range chosen, const Filling& filling,
       Sharing sharing, Base base = Base::Fill);

  // One layer of the prompts' own unpatched run, or of the fixed run, by this part's rows.
  kernels::Rows own_rows(const Tensor& matrix, int first = 0) const {
    return rows(matrix, own_index.data() + first);
  }
  kernels::Rows fixed_rows(const Tensor& matrix, int first = 0) const {
    return rows(matrix, fixed_index.data() + first);
  }

  // The kernels for a source's own output (for heads, z) less its fixed one, on the rows from `first` on.
  kernels::Difference input_difference(const Tensor& out, int first = 0) const;
  kernels::Difference z_difference(int layer, const Tensor& out, int first = 0) const;
  kernels::Difference mlp_difference(int layer, const Tensor& out, int first = 0) const;

  Range range;
  std::span<const Pair> pairs;
  Activations own;
  Activations fixed;
  RowsByPrompt own_prompts;
  RowsByPrompt fixed_prompts;
  Packing packing;
  Tokens tokens;
  RowTable own_index;
  RowTable fixed_index;

 private:
  struct Side {
    Activations run;
    RowsByPrompt prompts;
  };
  static std::pair<Side, Side> sides(Context& context, const ReferenceRuns& reference, Range range,
                                     const Filling& filling, Base base);
  Part(const Context& context, const ReferenceRuns& reference, Range chosen, Fill fill, Sharing sharing,
       std::pair<Side, Side> own_and_fixed);
};

}  // namespace circuitsweep::engine
