#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

#include "kernels/backend.h"

namespace circuitsweep::kernels {

inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// On the current device's default stream, which is also ATen's.
void launch(const Kernel& kernel, const Grid& grid);

}  // namespace circuitsweep::kernels
