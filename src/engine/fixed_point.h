#pragma once

#include <cmath>
#include <cstdint>
#include <string>

#include "circuitsweep/error.h"

namespace circuitsweep::engine {

// `value` as a whole number of steps. `what` names it in the error.
inline std::int64_t to_fixed_point(double value, double step, const char* what) {
  const double steps = value / step;
  if (!std::isfinite(steps)) throw NumericError(std::string(what) + " is not a finite number");
  if (std::abs(steps) >= 0x1p62) throw NumericError(std::string(what) + " is too large to sum exactly");
  return std::llrint(steps);
}

}  // namespace circuitsweep::engine
