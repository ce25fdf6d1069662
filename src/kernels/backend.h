#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "circuitsweep/device.h"
#include "kernels/attention.h"
#include "kernels/attention_backward.h"
#include "kernels/heads.h"
#include "kernels/metric.h"
#include "kernels/mix.h"
#include "kernels/mlp.h"
#include "kernels/norm.h"
#include "kernels/stream.h"

namespace circuitsweep::kernels {

using Kernel =
    std::variant<Normalise, NormBackward, NormTangent, NormTerms, Blend, Difference, AddOutput, OutputDelta,
                 SumListed, SumSteps, FinishExpansion, Mix, SubsetScales, WeighSlots, Activate, PrepareHeads,
                 UnprepareHeads, PrepareHeadsBackward, Attend, AttendBackward, CapLogits, Measure>;

// A kernel whose tasks are d_head wide.
template <class K>
concept HeadSized = K::kHeadSized;

inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
inline std::int64_t round_up(std::int64_t size, std::int64_t step) { return ceil_div(size, step) * step; }

// The length of equal parts of about `most`, in multiples of `step`.
inline std::int64_t even_share(std::int64_t length, std::int64_t most, std::int64_t step = 1) {
  return std::min(length, round_up(ceil_div(length, ceil_div(length, most)), step));
}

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
  bool bfloat16 = false;    // a and b
  bool accumulate = false;  // add to c

  std::int64_t operand_bytes() const { return bfloat16 ? 2 : 4; }
  auto operator<=>(const ProductShape&) const = default;
};

struct Product {
  const void* a;
  const void* b;
  float* c;
};

// Runs kernels and matrix products, in order. Pointers are the device's; on a GPU, calls do not wait.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual void run(const Kernel& kernel, const Grid& grid) = 0;
  virtual void multiply(const ProductShape& shape, const std::vector<Product>& products) = 0;
};

std::unique_ptr<Backend> cuda_backend(int index);

}  // namespace circuitsweep::kernels
