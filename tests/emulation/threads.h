#pragma once

// Runs a kernel's threads. Each is a fiber that runs until its next barrier or shuffle, and each warp runs as
// far ahead of the others as it may. So a missing barrier makes the result depend on the threads' order.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

namespace emulation {

struct Coordinate {
  unsigned x = 0;
};
// NOLINTBEGIN(readability-identifier-naming): CUDA's names
inline Coordinate threadIdx;
inline Coordinate blockIdx;
inline Coordinate blockDim;
// NOLINTEND(readability-identifier-naming)

struct Launch {
  const void* kernel;
  unsigned blocks;
  unsigned threads;  // in a block
  std::size_t shared_bytes;
  void (*call)(const void* arguments);
};

// The limits are an H100's.
cudaError_t allow_shared_bytes(const void* kernel, int bytes);
cudaError_t launch(const Launch& shape, std::span<const std::byte> arguments);

// For kernels.
void wait_for_block();
void wait_for_warp();
float shuffle(unsigned mask, float value, int distance);
[[noreturn]] void fail_in_kernel(const char* cause);

}  // namespace emulation
