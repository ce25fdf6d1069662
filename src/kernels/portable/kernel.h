#pragma once

// The list of kernels.
//
// nvcc compiles the headers of this folder too. So they stay C++20, and include only each other, the standard
// library, and architecture.h, metric.h and device.h of include/circuitsweep.

#include <algorithm>
#include <cstdint>
#include <variant>

#include "kernels/portable/attention.h"
#include "kernels/portable/attention_backward.h"
#include "kernels/portable/heads.h"
#include "kernels/portable/masked.h"
#include "kernels/portable/metric.h"
#include "kernels/portable/mix.h"
#include "kernels/portable/mlp.h"
#include "kernels/portable/norm.h"
#include "kernels/portable/slices.h"
#include "kernels/portable/stream.h"

namespace circuitsweep::kernels {

// To add a kernel, write its struct as rows.h describes, and list it here.
using Kernel =
    std::variant<Normalise, NormBackward, NormTangent, NormTerms, Blend, LookUp, Difference, AddOutput,
                 OutputDelta, SumListed, SumSteps, SumSplits, RemoveSharedErrors, FinishExpansion, Mix,
                 SubsetScales, WeighSlots, Activate, PrepareHeads, UnprepareHeads, PrepareHeadsBackward,
                 Attend, AttendBackward, CapLogits, NormaliseChange, Measure, ProjectionsBackward, Clear,
                 NormaliseInputs, InputsBackward, WeighHeads, WeighHeadsBackward, Gather, MultiplyElements,
                 PatchColumns>;

inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
inline std::int64_t round_up(std::int64_t size, std::int64_t unit) { return ceil_div(size, unit) * unit; }

// Cuts `length` into the fewest equal parts of at most `most`, and rounds a part's length up to `unit`.
inline std::int64_t even_length(std::int64_t length, std::int64_t most, std::int64_t unit = 1) {
  return std::min(length, round_up(ceil_div(length, ceil_div(length, most)), unit));
}

}  // namespace circuitsweep::kernels
