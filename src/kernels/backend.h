#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "circuitsweep/device.h"
#include "kernels/portable/kernel.h"

namespace circuitsweep::kernels {

// Row-major c [m, n] = a [m, k] × b, with b stored as [k, n] or, if transposed, as [n, k].
// c is float32, and k is at least 1.
struct ProductShape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t a_stride = 0;
  std::int64_t b_stride = 0;
  std::int64_t c_stride = 0;
  bool transposed = false;
  bool bfloat16 = false;    // the type of a and b
  bool accumulate = false;  // add the product to c
  bool may_round = false;   // float32 operands may be rounded, but no more than to bfloat16

  std::int64_t operand_bytes() const { return bfloat16 ? 2 : 4; }
  auto operator<=>(const ProductShape&) const = default;
};

struct Product {
  const void* a;
  const void* b;
  float* c;
};

// Runs kernels and matrix products, in order. All pointers are to the device's memory. On a GPU,
// calls return before the work is done. The back ends come from cpu_backend.h and gpu/runtime.h.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual void run(const Kernel& kernel, const Grid& grid) = 0;
  // Computes several products of one shape, whose results do not overlap.
  virtual void multiply(const ProductShape& shape, const std::vector<Product>& products) = 0;
};

}  // namespace circuitsweep::kernels
