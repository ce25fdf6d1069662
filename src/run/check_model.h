#pragma once

#include <string>
#include <vector>

#include "circuitsweep/architecture.h"
#include "circuitsweep/weights.h"

// The small model of a self-check, and what is computed with it on each device.
namespace circuitsweep {

struct CheckModel {
  Architecture architecture;
  Precision precision = Precision::Float32;

  // Keeps the model's widths and features, with few layers and a small vocabulary.
  static CheckModel like(Architecture model, Precision precision);

  std::string name() const;  // "a random llama model of width 2048 in bfloat16"

  bool operator==(const CheckModel&) const = default;
};

struct Reading {
  std::string name;  // as in "edge scores"
  std::vector<float> values;
  double tolerance = 0;  // the largest gap that a sound GPU may have from the CPU
};

// Reference runs, means, patched runs, edge scores, masks and maps of a few fixed pairs, in that order.
std::vector<Reading> take_readings(const CheckModel& model, const Weights& weights, int threads);

// The greatest difference, as a fraction of the greatest expected value. A NaN makes it infinite.
double gap_between(const Reading& expected, const Reading& found);

}  // namespace circuitsweep
