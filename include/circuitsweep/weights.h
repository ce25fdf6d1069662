#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "circuitsweep/architecture.h"
#include "circuitsweep/checkpoint.h"
#include "circuitsweep/device.h"

namespace circuitsweep {

// A model's parameters as the engine wants them, in one run of bytes that holds no pointers: ranks can
// share it or broadcast it. Copies of this handle refer to the same bytes.
class Weights {
 public:
  static std::size_t size(const Architecture& model, Precision precision);

  // Allocates memory for the weights, which load() or a broadcast then fills.
  Weights(Architecture model, Precision precision, Device device);
  // Uses the caller's CPU memory, which must hold size() bytes, be aligned to 64, and outlive every engine.
  Weights(Architecture model, Precision precision, std::span<std::byte> memory);

  void load(const Checkpoint& checkpoint);  // throws InputError unless its architecture is the weights'
  std::span<std::byte> bytes() const;       // device memory on a GPU

  struct Packed;
  explicit Weights(std::shared_ptr<Packed> packed) : packed_(std::move(packed)) {}
  const Packed& packed() const { return *packed_; }

 private:
  std::shared_ptr<Packed> packed_;
};

}  // namespace circuitsweep
