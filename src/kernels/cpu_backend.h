#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/cpu_kernels.h"
#include "kernels/tile_product.h"

namespace circuitsweep::kernels {

// The defaults are the fastest arithmetic that this processor and this build have. Tests choose the others.
struct CpuOptions {
  int threads = 1;
  InstructionSet instructions = instruction_sets().back();
  ProductLibrary library = dnnl_library().value_or(aten_library());
};

// No result depends on the number of threads: work is cut into tiles by its shape alone, and one thread
// computes each tile.
std::unique_ptr<Backend> cpu_backend(CpuOptions options);

}  // namespace circuitsweep::kernels
