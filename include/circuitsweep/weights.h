#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "circuitsweep/architecture.h"
#include "circuitsweep/checkpoint.h"
#include "circuitsweep/device.h"

namespace circuitsweep {

// A model's parameters as the engine wants them, in one run of bytes that holds no pointers: ranks can
// share it or broadcast it. Copies of this handle refer to the same bytes.
class Weights {
 public:
  static std::size_t size(const Architecture& model, Precision precision);

  // Unfilled, in memory of its own.
  Weights(Architecture model, Precision precision, Device device);
  // On the CPU, in the caller's memory: size() bytes, aligned to 64, which must outlive every engine.
  Weights(Architecture model, Precision precision, std::span<std::byte> memory);

  void load(const Checkpoint& checkpoint);
  std::span<std::byte> bytes() const;  // device memory on a GPU

  struct Packed;
  const Packed& packed() const { return *packed_; }

 private:
  std::shared_ptr<Packed> packed_;
};

}  // namespace circuitsweep
