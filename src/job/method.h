#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "circuitsweep/engine.h"
#include "discover/training.h"

namespace circuitsweep {

// How a job's circuit is found. Result keys hash these values, so a new method goes last. It also needs a row
// in kMethods.
enum class Method {
  Eap,
  EapIg,
  Random,
  Scores,
  File,
  EapIgActivations,
  Exact,
  Magnitude,
  Fit,
  Mattr,
  EdgePruning,
  Acdc,
  Relp,
  Gim
};

// Where the scores that a method ranks come from. The planner has one case for each. The values start at 1,
// so that a row of kMethods which leaves this out does not compile.
enum class ScoreKind {
  Attribution = 1,  // the engine computes them on the discovery rows
  Trained,          // a training on the discovery rows ends with them
  Imported,         // another tool's file holds them
  Magnitude,        // they are the sizes of the weights
  Random,           // they follow from the seed
  None,             // a file holds the circuit itself, and nothing is ranked
};

struct MethodTraits {
  std::string_view name;  // empty if a job gives the method as a file, under a key of its own
  Method value;
  ScoreKind scores;
  std::optional<Attribution::Method> attribution;    // for ScoreKind::Attribution alone
  std::optional<TrainingSettings::Method> training;  // for ScoreKind::Trained alone
  bool has_steps = false;
  bool has_batch = false;
  bool has_rate = false;
  bool has_neurons = false;       // it can rank them
  bool minimises_kl = false;      // whatever the dataset's metric is
  bool trains_each_size = false;  // and so has other scores for each
};

// In the order of Method.
inline constexpr auto kMethods = std::to_array<MethodTraits>({
    {.name = "eap",
     .value = Method::Eap,
     .scores = ScoreKind::Attribution,
     .attribution = Attribution::Method::Eap,
     .has_neurons = true},
    {.name = "eap-ig",
     .value = Method::EapIg,
     .scores = ScoreKind::Attribution,
     .attribution = Attribution::Method::EapIg,
     .has_steps = true,
     .has_neurons = true},
    {.name = "random", .value = Method::Random, .scores = ScoreKind::Random, .has_neurons = true},
    {.value = Method::Scores, .scores = ScoreKind::Imported, .has_neurons = true},
    {.value = Method::File, .scores = ScoreKind::None},
    {.name = "eap-ig-activations",
     .value = Method::EapIgActivations,
     .scores = ScoreKind::Attribution,
     .attribution = Attribution::Method::EapIgActivations,
     .has_steps = true,
     .has_neurons = true},
    {.name = "exact",
     .value = Method::Exact,
     .scores = ScoreKind::Attribution,
     .attribution = Attribution::Method::Exact,
     .has_neurons = true},
    {.name = "magnitude", .value = Method::Magnitude, .scores = ScoreKind::Magnitude},
    {.name = "fit",
     .value = Method::Fit,
     .scores = ScoreKind::Trained,
     .training = TrainingSettings::Method::Fit,
     .has_steps = true,
     .has_batch = true,
     .has_neurons = true},
    {.name = "mattr",
     .value = Method::Mattr,
     .scores = ScoreKind::Trained,
     .training = TrainingSettings::Method::Mattr,
     .has_steps = true,
     .has_batch = true,
     .has_rate = true,
     .has_neurons = true},
    {.name = "edge-pruning",
     .value = Method::EdgePruning,
     .scores = ScoreKind::Trained,
     .training = TrainingSettings::Method::EdgePruning,
     .has_steps = true,
     .has_batch = true,
     .minimises_kl = true,
     .trains_each_size = true},
    {.name = "acdc",
     .value = Method::Acdc,
     .scores = ScoreKind::Trained,
     .training = TrainingSettings::Method::Acdc,
     .minimises_kl = true,
     .trains_each_size = true},
    {.name = "relp",
     .value = Method::Relp,
     .scores = ScoreKind::Attribution,
     .attribution = Attribution::Method::Relp,
     .has_neurons = true},
    {.name = "gim",
     .value = Method::Gim,
     .scores = ScoreKind::Attribution,
     .attribution = Attribution::Method::Gim,
     .has_neurons = true},
});

constexpr const MethodTraits& traits(Method method) { return kMethods.at(std::to_underlying(method)); }

constexpr bool is_consistent(const MethodTraits& row) {
  return &traits(row.value) == &row && std::to_underlying(row.scores) != 0 &&
         row.attribution.has_value() == (row.scores == ScoreKind::Attribution) &&
         row.training.has_value() == (row.scores == ScoreKind::Trained);
}
static_assert(std::ranges::all_of(kMethods, is_consistent),
              "each row of kMethods must be in the order of Method, and say where its scores come from");

}  // namespace circuitsweep
