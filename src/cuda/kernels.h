#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

#include "kernels/portable/kernel.h"

namespace circuitsweep::cuda {

inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// Launches on the current device's default stream.
void launch(const kernels::Kernel& kernel, const kernels::Grid& grid);

// The lowest compute capability that the kernels are compiled for, such as 75.
int lowest_capability();

}  // namespace circuitsweep::cuda
