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
  int capability = 0;      // 90 for compute capability 9.0
};

// Names the instructions and the library that this CPU computes with, which decide results' last bits.
std::string cpu_arithmetic();

// Whether circuitsweep's CUDA library is installed and loads.
bool built_with_cuda();
// The GPUs that can be used, by Device::index. Asking allocates nothing on them.
std::vector<Gpu> visible_gpus();

}  // namespace circuitsweep
