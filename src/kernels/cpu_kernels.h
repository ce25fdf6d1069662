#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/backend.h"

namespace circuitsweep::kernels {

inline constexpr int kRowsTogether = 4;  // whose sums fit in the vector registers

// The length of equal parts of about `most`, in multiples of `step`.
inline std::int64_t even_share(std::int64_t length, std::int64_t most, std::int64_t step) {
  return std::min(length, ceil_div(ceil_div(length, ceil_div(length, most)), step) * step);
}

struct RowRange {
  int first;
  int end;
};

// The floats in this processor's widest vectors.
int widest_lanes();
// Runs every job of some rows on the calling thread, with those vectors.
void run_rows(const Kernel& kernel, RowRange rows, int jobs, float* scratch);

}  // namespace circuitsweep::kernels
