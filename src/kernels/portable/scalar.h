#pragma once

// Elementary functions without branches or library calls, so that loops over them vectorise.
// Each gives NaN for NaN.

#include <cmath>
#include <cstdint>

#include "circuitsweep/architecture.h"
#include "kernels/portable/rows.h"

namespace circuitsweep::kernels {

inline constexpr float kMinusInfinity = -HUGE_VALF;

// Within 2 ulp on [-80, 80]. Below that range the result is 0, which keeps slow subnormal numbers out of
// later products. Above it the result stays at exp(80).
CIRCUITSWEEP_KERNEL float exponential(float x) {
  constexpr float kLimit = 80;
  constexpr float kRound = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  float bounded = x > kLimit ? kLimit : x;
  bounded = bounded < -kLimit ? -kLimit : bounded;
  const float shifted = bounded * 1.44269504F + kRound;
  const float n = shifted - kRound;
  const float r = (bounded - n * 0.693145751953125F) - n * 1.42860682e-6F;  // ln 2 in two parts
  float series = 1.F / 5040;
  series = series * r + 1.F / 720;
  series = series * r + 1.F / 120;
  series = series * r + 1.F / 24;
  series = series * r + 1.F / 6;
  series = series * r + 0.5F;
  series = series * r + 1;
  series = series * r + 1;
  const auto power = bits_as<float>((bits_as<std::uint32_t>(shifted) + 127U) << 23);
  return x < -kLimit ? 0 : series * power;
}

CIRCUITSWEEP_KERNEL float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

// cap · tanh(x / cap). The series keeps small values accurate.
CIRCUITSWEEP_KERNEL float soft_cap(float x, float cap) {
  const float t = x / cap;
  const float t2 = t * t;
  const float near = x * (1 + t2 * (-1.F / 3 + t2 * (2.F / 15 + t2 * (-17.F / 315 + t2 * (62.F / 2835)))));
  return t2 < 0.06F ? near : cap * (2 * sigmoid(2 * t) - 1);
}

// The derivative of soft_cap, from its value. A cap of 0 means no cap. A masked score, -∞, has slope 0 under
// a cap.
CIRCUITSWEEP_KERNEL float soft_cap_slope(float capped, float cap) {
  const float slope = cap > 0 ? 1 - (capped / cap) * (capped / cap) : 1;
  return slope < 0 ? 0 : slope;
}

struct Activated {
  float value;
  float slope;
  float secant;  // value / x
};

template <Activation kind>
CIRCUITSWEEP_KERNEL Activated activate(float x) {
  if constexpr (kind == Activation::Silu) {
    const float gate = sigmoid(x);
    return {x * gate, gate + x * gate * (1 - gate), gate};
  } else if constexpr (kind == Activation::GeluTanh) {
    constexpr float kLinear = 1.59576912F;  // 2 √(2/π)
    constexpr float kCubic = kLinear * 0.044715F;
    const float gate = sigmoid(x * (kLinear + kCubic * x * x));
    return {x * gate, gate + x * gate * (1 - gate) * (kLinear + 3 * kCubic * x * x), gate};
  } else {
    // The normal distribution's tail by Abramowitz and Stegun's 26.2.17, within 7.5e-8.
    const float density = 0.39894228F * exponential(-0.5F * x * x);
    const float t = 1 / (1 + 0.2316419F * (x < 0 ? -x : x));
    const float tail =
        density * t *
        (0.31938153F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
    const float gate = x < 0 ? tail : 1 - tail;
    return {x * gate, gate + x * density, gate};
  }
}

// From a logit to its log-probability. The two terms are kept apart, because the peak can be in the
// thousands, where a float has too few digits left for the other.
struct LogSoftmax {
  float peak;
  float log_sum;  // log Σ exp(logit - peak)

  CIRCUITSWEEP_KERNEL float operator()(float logit) const { return (logit - peak) - log_sum; }
};

template <class Lanes, class Logit>
CIRCUITSWEEP_KERNEL LogSoftmax log_softmax(const Lanes& lanes, int count, Logit logit) {
  const float peak = lanes.max(count, logit);
  return {peak, logf(lanes.sum(count, [=](int i) { return exponential(logit(i) - peak); }))};
}

// p · (exp(u) - 1 - linear · u) for p = exp(log_p), where `linear` is 0 or 1. The series keeps small values
// accurate, and the exponents are added so that a tiny p can meet a large u.
CIRCUITSWEEP_KERNEL float weighted_expm1(float log_p, float u, float linear) {
  float series = 1.F / 40320;
  series = series * u + 1.F / 5040;
  series = series * u + 1.F / 720;
  series = series * u + 1.F / 120;
  series = series * u + 1.F / 24;
  series = series * u + 1.F / 6;
  series = series * u + 0.5F;
  const float p = exponential(log_p);
  const float near = p * u * (series * u + (1 - linear));
  const float far = exponential(log_p + u) - p * (1 + linear * u);
  return u * u < 0.25F ? near : far;
}

}  // namespace circuitsweep::kernels
