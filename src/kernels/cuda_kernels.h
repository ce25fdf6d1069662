#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

#include "kernels/portable/kernel.h"

namespace circuitsweep::kernels {

inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// Launches on the current device's default stream, which ATen also uses.
void launch(const Kernel& kernel, const Grid& grid);

}  // namespace circuitsweep::kernels
