#pragma once

#include "circuitsweep/architecture.h"
#include "kernels/portable/norm.h"

namespace circuitsweep::engine {

// How a backward pass departs from the true derivatives. The defaults give the true gradient.
struct BackwardRules {
  bool constant_divisors = false;  // of every norm
  bool secant_slopes = false;      // an activation f has the slope f(x) / x
  float gated_share = 1;           // multiplies the gradient at a gated MLP's gate × up
  float attention_share = 1;       // multiplies the gradient at the heads' z
  // Queries and keys get the true gradients of an attention whose scores are divided by this. Values get
  // those of the real one.
  float temperature = 1;

  float mlp_share(const Architecture& model) const { return model.gated_mlp ? gated_share : 1; }
  kernels::NormShape of(kernels::NormShape norm) const {
    norm.constant_divisor = constant_divisors;
    return norm;
  }
};

inline constexpr BackwardRules kRelpRules{
    .constant_divisors = true, .secant_slopes = true, .gated_share = 0.5};

// GIM is published with the factors ¼ for q and k and ½ for v, and a softmax rule that leaves out the chain
// rule's 1 / temperature. With that factor put back, all three have ½.
inline constexpr BackwardRules kGimRules{
    .constant_divisors = true, .gated_share = 0.5, .attention_share = 0.5, .temperature = 2};

}  // namespace circuitsweep::engine
