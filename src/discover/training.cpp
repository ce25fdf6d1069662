#include "discover/training.h"

#include <utility>

namespace circuitsweep {

TrainingSettings default_training(TrainingSettings::Method method) {
  switch (method) {
    case TrainingSettings::Method::Fit:
      return {.method = method, .steps = 1000, .batch = 8};
    case TrainingSettings::Method::Mattr:
      return {.method = method, .steps = 5000, .batch = 1, .rate = 0.05};
    case TrainingSettings::Method::EdgePruning:
      return {.method = method, .steps = 3000, .batch = 32};
    case TrainingSettings::Method::Acdc:
      return {.method = method};
  }
  std::unreachable();
}

}  // namespace circuitsweep
