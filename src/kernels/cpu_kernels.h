#pragma once

#include "kernels/backend.h"

namespace circuitsweep::kernels {

inline constexpr int kRowsTogether = 4;  // whose sums fit in the vector registers

struct RowRange {
  int first;
  int end;
};

// The floats in this processor's widest vectors.
int widest_lanes();
// Runs every job of some rows on the calling thread, with those vectors.
void run_rows(const Kernel& kernel, RowRange rows, int jobs, float* scratch);

}  // namespace circuitsweep::kernels
