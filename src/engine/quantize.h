#pragma once

// Sums across blocks are taken in whole numbers, so that they do not depend on their order.

#include <cmath>
#include <cstdint>
#include <string>

#include "circuitsweep/error.h"

namespace circuitsweep::engine {

// `value` as a whole number of quanta. `what` names the value in the NumericError that this may throw.
inline std::int64_t quantize(double value, double quantum, const char* what) {
  const double quanta = value / quantum;
  if (!std::isfinite(quanta)) throw NumericError(std::string(what) + " is not a finite number");
  if (std::abs(quanta) >= 0x1p62) throw NumericError(std::string(what) + " is too large to sum exactly");
  return std::llrint(quanta);
}

}  // namespace circuitsweep::engine
