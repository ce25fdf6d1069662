#pragma once

namespace circuitsweep {

// The type of the weights and of the operands of matrix products. All else is float32 or better.
enum class Precision { Float32, BFloat16 };

enum class DeviceKind { Cpu, Cuda };

struct Device {
  DeviceKind kind = DeviceKind::Cpu;
  int index = 0;  // among the visible GPUs
};

}  // namespace circuitsweep
