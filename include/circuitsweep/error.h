#pragma once

#include <stdexcept>

namespace circuitsweep {

// A fault in what the user supplied: a command, job, dataset, circuit or checkpoint. The message names
// the file, the row or key, and the cause. The program exits with 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A NaN, an infinity or an overflow of a quantized sum. It fails the cells that depend on it.
class NumericError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace circuitsweep
