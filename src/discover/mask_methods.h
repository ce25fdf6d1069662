#pragma once

// The methods that learn a mask. docs/methods.md defines them.

#include <memory>

#include "discover/training.h"

namespace circuitsweep::discover {

std::unique_ptr<Training> make_fit(const TrainingInputs& inputs);
std::unique_ptr<Training> make_mattr(const TrainingInputs& inputs);
std::unique_ptr<Training> make_edge_pruning(const TrainingInputs& inputs);

// About how much of a masked run of every member an average step of `fit` computes.
inline constexpr double kFitDensity = 0.6;

}  // namespace circuitsweep::discover
