#include "discover/training.h"

#include <utility>

#include "discover/acdc.h"
#include "discover/mask_methods.h"
#include "discover/microbatches.h"

namespace circuitsweep {

TrainingSettings default_training(TrainingSettings::Method method, Level level) {
  switch (method) {
    case TrainingSettings::Method::Fit:
      return {.method = method, .level = level, .steps = 500, .batch = 12};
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

std::unique_ptr<Training> make_training(const TrainingInputs& inputs) {
  switch (inputs.settings.method) {
    case TrainingSettings::Method::Fit:
      return discover::make_fit(inputs);
    case TrainingSettings::Method::Mattr:
      return discover::make_mattr(inputs);
    case TrainingSettings::Method::EdgePruning:
      return discover::make_edge_pruning(inputs);
    case TrainingSettings::Method::Acdc:
      return make_acdc(inputs);
  }
  std::unreachable();
}

TrainingCost training_cost(const TrainingInputs& inputs) {
  switch (inputs.settings.method) {
    case TrainingSettings::Method::Fit:
      return discover::Microbatches(inputs).cost(discover::kFitDensity);
    case TrainingSettings::Method::Mattr:
    case TrainingSettings::Method::EdgePruning:
      return discover::Microbatches(inputs).cost(/*density=*/1);
    case TrainingSettings::Method::Acdc:
      return acdc_cost(inputs);
  }
  std::unreachable();
}

}  // namespace circuitsweep
