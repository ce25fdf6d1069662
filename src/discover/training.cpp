#include "discover/training.h"

#include <utility>

namespace circuitsweep {

TrainingSettings default_training(TrainingSettings::Method method, Level level) {
  switch (method) {
    case TrainingSettings::Method::Fit:
      return {.method = method, .level = level, .steps = 1000, .batch = 8};
    case TrainingSettings::Method::Mattr:
      return {.method = method,
              .level = level,
              .steps = level == Level::Edge ? 5000 : 500,
              .batch = 1,
              .rate = 0.05};
    case TrainingSettings::Method::EdgePruning:
      return {.method = method, .level = level, .steps = 3000, .batch = 32};
    case TrainingSettings::Method::Acdc:
      return {.method = method};
  }
  std::unreachable();
}

}  // namespace circuitsweep
