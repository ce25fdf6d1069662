#pragma once

#include <vector>

#include "kernels/portable/kernel.h"

namespace circuitsweep::kernels {

// Each value is the number of floats in a vector. Baseline is SSE on x86-64, and NEON on AArch64.
enum class InstructionSet { Baseline = 4, Avx2 = 8, Avx512 = 16 };

// The instruction sets that this processor has, from the narrowest to the widest.
std::vector<InstructionSet> instruction_sets();

// Attention takes this many tokens at a time, since their sums just fit in the vector registers.
inline constexpr int kRowsTogether = 4;

// Every job of the rows [first_row, end_row) of a grid.
struct GridRows {
  int first_row;
  int end_row;
  int jobs;
};

// Runs on the calling thread. `scratch` holds Grid::scratch · kRowsTogether floats.
void run_rows(InstructionSet instructions, const Kernel& kernel, GridRows rows, float* scratch);

}  // namespace circuitsweep::kernels
