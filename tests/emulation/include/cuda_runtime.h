#pragma once

// Stands in for what nvcc adds to C++: the keywords, a thread's indices, barriers, shuffles and launches.

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdint>

#include "emulation/threads.h"

#define __CUDA_ARCH_LIST__ 750, 900
#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ thread_local  // All threads of a block run on one thread of the host.

struct dim3 {
  explicit dim3(unsigned size) : x(size) {}
  unsigned x;
};

// A GPU reads these 16 bytes at once, and fails unless they are aligned.
struct float4 {
  float4() = default;
  float4(const float4& other) : x(other.x), y(other.y), z(other.z), w(other.w) {
    if (reinterpret_cast<std::uintptr_t>(&other) % 16 != 0) emulation::fail_in_kernel("misaligned address");
  }
  float x, y, z, w;
};

using emulation::blockDim;
using emulation::blockIdx;
using emulation::threadIdx;

inline void __syncthreads() { emulation::wait_for_block(); }
inline void __syncwarp() { emulation::wait_for_warp(); }
inline float __shfl_xor_sync(unsigned mask, float value, int distance) {
  return emulation::shuffle(mask, value, distance);
}

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  std::size_t dynamicSmemBytes;
};

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute, int bytes) {
  return emulation::allow_shared_bytes(reinterpret_cast<const void*>(kernel), bytes);
}

template <class... Parameters>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* shape, void (*kernel)(Parameters...),
                               Parameters... arguments) {
  const auto call = [=] { kernel(arguments...); };
  using Call = decltype(call);
  const auto* bytes = reinterpret_cast<const std::byte*>(&call);
  return emulation::launch({.kernel = reinterpret_cast<const void*>(kernel),
                            .blocks = shape->gridDim.x,
                            .threads = shape->blockDim.x,
                            .shared_bytes = shape->dynamicSmemBytes,
                            .call = [](const void* kept) { (*static_cast<const Call*>(kept))(); }},
                           {bytes, sizeof(call)});
}
