#pragma once

// An MLP's step between its two matrices, forward and backward. Both work on the rows of `hidden`, which is
// the first matrix's result before its bias.

#include "engine/context.h"

namespace circuitsweep::engine {

inline kernels::Activate activation_kernel(const Context& context, const Sublayer& mlp, const Tensor& hidden,
                                           const Tensor& out) {
  return {.kind = context.model().activation,
          .gated = context.model().gated_mlp,
          .width = context.model().d_mlp,
          .hidden = rows_of(hidden),
          .bias = floats(context.weights(mlp).in_bias),
          .out = operand(out)};
}

inline void activate(Context& context, const Sublayer& mlp, const Tensor& hidden, const Tensor& activated) {
  context.run(activation_kernel(context, mlp, hidden, activated), {.rows = hidden.size(0)});
}

inline void activate_backward(Context& context, const Sublayer& mlp, const Tensor& hidden,
                              const Tensor& d_activated, const Tensor& d_hidden) {
  kernels::Activate kernel = activation_kernel(context, mlp, hidden, d_hidden);
  kernel.gradient = rows_of(d_activated);
  context.run(kernel, {.rows = hidden.size(0)});
}

}  // namespace circuitsweep::engine
