#pragma once

// The activation between an MLP's two matrix products.

#include "circuitsweep/architecture.h"
#include "kernels/portable/rows.h"
#include "kernels/portable/scalar.h"

namespace circuitsweep::kernels {

// Without `gradient`, `out` [rows, width] becomes the activation. Given the gradient at the activation, `out`
// becomes the gradient at `hidden`, and is as wide as `hidden`.
struct Activate {
  Activation kind = Activation::Silu;
  bool gated = false;
  int width = 0;
  Rows hidden;  // before the bias; if gated, a row holds the gate and then the linear half
  const float* bias = nullptr;
  Operand out;
  Rows gradient = {};
  bool secant_slope = false;  // the gradient takes f(x) / x for the slope of f

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    switch (kind) {
      case Activation::GeluTanh:
        return apply<Activation::GeluTanh>(lanes, row);
      case Activation::GeluErf:
        return apply<Activation::GeluErf>(lanes, row);
      case Activation::Silu:
        return apply<Activation::Silu>(lanes, row);
    }
  }

  template <Activation function, class Lanes>
  CIRCUITSWEEP_KERNEL void apply(const Lanes& lanes, int row) const {
    const float* x = hidden[row];
    const float* b = bias;
    const float* g = gradient[row];
    const auto gate = [=](int i) { return activate<function>(x[i] + b[i]); };
    const auto linear = [=, half = width](int i) { return x[half + i] + b[half + i]; };
    const auto backward = [&](auto slope) {
      if (!gated) return out.store(lanes, row, width, [=](int i) { return g[i] * slope(i); });
      out.store(lanes, row, width, [=](int i) { return g[i] * slope(i) * linear(i); });
      out.shifted(width).store(lanes, row, width, [=](int i) { return g[i] * gate(i).value; });
    };
    if (!gradient && !gated) {
      out.store(lanes, row, width, [=](int i) { return gate(i).value; });
    } else if (!gradient) {
      out.store(lanes, row, width, [=](int i) { return gate(i).value * linear(i); });
    } else if (secant_slope) {
      backward([=](int i) { return gate(i).secant; });
    } else {
      backward([=](int i) { return gate(i).slope; });
    }
  }
};

}  // namespace circuitsweep::kernels
