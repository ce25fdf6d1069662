#pragma once

// Layer norm and RMS norm, forward and backward.

#include <cmath>

#include "kernels/portable/rows.h"

namespace circuitsweep::kernels {

struct NormShape {
  int width = 0;
  float eps = 0;
  bool centred = false;           // layer norm, not RMS norm
  bool constant_divisor = false;  // derivatives take the scale as a constant
};

// The normalised row is n = (x - mean) · scale.
struct Moments {
  float mean;
  float scale;
};

template <class Lanes>
CIRCUITSWEEP_KERNEL Moments moments(const Lanes& lanes, const NormShape& norm, const float* x) {
  const auto width = static_cast<float>(norm.width);
  const float mean = norm.centred ? lanes.sum(norm.width, [=](int i) { return x[i]; }) / width : 0;
  const float squares = lanes.sum(norm.width, [=](int i) { return (x[i] - mean) * (x[i] - mean); });
  return {mean, 1 / sqrtf(squares / width + norm.eps)};
}

// i -> (J v)[i], with J the norm's Jacobian at x. J is symmetric, so this serves gradients and tangents.
template <class Lanes, class Vector>
CIRCUITSWEEP_KERNEL auto through_norm(const Lanes& lanes, const NormShape& norm, const float* x, Vector v) {
  const auto width = static_cast<float>(norm.width);
  const Moments m = moments(lanes, norm, x);
  const float mean = norm.centred ? lanes.sum(norm.width, v) / width : 0;
  const float radial = norm.constant_divisor ? 0 : lanes.sum(norm.width, [=](int i) {
    return v(i) * (x[i] - m.mean);
  }) * m.scale * m.scale / width;
  return [=](int i) { return m.scale * (v(i) - mean - radial * (x[i] - m.mean)); };
}

struct Normalise {
  NormShape norm;
  Rows in;
  Operand out;
  const float* weight = nullptr;  // null, like `bias`, if they are folded into the next matrix
  const float* bias = nullptr;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const float* x = in[row];
    const Moments m = moments(lanes, norm, x);
    const auto normalised = [=](int i) { return (x[i] - m.mean) * m.scale; };
    if (weight == nullptr) {
      out.store(lanes, row, norm.width, normalised);
    } else {
      out.store(lanes, row, norm.width,
                [=, w = weight, b = bias](int i) { return normalised(i) * w[i] + b[i]; });
    }
  }
};

// The gradient at a norm's input from that at its output. `out` may be `gradient`.
struct NormBackward {
  NormShape norm;
  Rows in;
  Rows gradient;
  Operand out;
  const float* weight = nullptr;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const float* g = gradient[row];
    if (weight == nullptr) {
      out.store(lanes, row, norm.width, through_norm(lanes, norm, in[row], [=](int i) { return g[i]; }));
    } else {
      const auto weighted = [=, w = weight](int i) { return g[i] * w[i]; };
      out.store(lanes, row, norm.width, through_norm(lanes, norm, in[row], weighted));
    }
  }
};

// Passes small changes of a norm's input to its output, in place. A job is one matrix of changes.
struct NormTangent {
  NormShape norm;
  Rows in;
  const float* weight = nullptr;
  Rows changes;
  std::int64_t job_stride = 0;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int job) const {
    float* change = changes[row] + job * job_stride;
    const auto passed = through_norm(lanes, norm, in[row], [=](int i) { return change[i]; });
    lanes.fill(norm.width, change, [=, w = weight](int i) { return passed(i) * w[i]; });
  }
};

// Writes a norm's scale s, and radial = -s² (x - mean) / width. With them, the gradient at the input of a
// norm and a matrix is  s · dy Wᵀ + (dy · y) radial,  as engine/gradients.h derives.
struct NormTerms {
  NormShape norm;
  Rows in;
  Rows radial;
  float* scale = nullptr;  // [rows]

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const float* x = in[row];
    const Moments m = moments(lanes, norm, x);
    const float factor = norm.constant_divisor ? 0 : -m.scale * m.scale / static_cast<float>(norm.width);
    lanes.fill(norm.width, radial[row], [=](int i) { return (x[i] - m.mean) * factor; });
    scale[row] = m.scale;
  }
};

}  // namespace circuitsweep::kernels
