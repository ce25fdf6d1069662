#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace circuitsweep {

// The type of the weights and of the operands of matrix products. All else is float32 or better.
enum class Precision { Float32, BFloat16 };

enum class DeviceKind { Cpu, Cuda };

struct Device {
  DeviceKind kind = DeviceKind::Cpu;
  int index = 0;  // among the visible GPUs
};

struct Gpu {
  std::string name;
  std::string uuid;
  std::size_t memory = 0;  // bytes
};

// Names the instructions and the library that this CPU computes with, which decide results' last bits.
std::string cpu_arithmetic();

bool built_with_cuda();
// By Device::index; none without a driver or in a build without CUDA. Asking allocates nothing on them.
std::vector<Gpu> visible_gpus();
// Makes it this thread's current GPU, so that pinned memory creates no context on another.
void use_gpu(int index);
// Whether this thread's GPU still works: after some errors, every later call fails too.
bool gpu_is_sound();

}  // namespace circuitsweep
