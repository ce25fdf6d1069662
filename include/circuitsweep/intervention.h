#pragma once

#include <array>

#include "circuitsweep/metric.h"
#include "circuitsweep/named.h"

namespace circuitsweep {

// What a fixed edge carries.
enum class Fill { Corrupted, Clean, Zero, Mean, MeanPositional };

constexpr bool is_ablation(Fill fill) { return fill != Fill::Corrupted && fill != Fill::Clean; }

// One run in which some edges carry a fixed value and all the others carry what this run computes.
// The prompt is the corrupted one under Fill::Clean, and otherwise the clean one.
struct Intervention {
  Fill fill = Fill::Corrupted;
  bool fixes_circuit = false;  // the circuit's edges are the fixed ones, not those outside it

  bool operator==(const Intervention&) const = default;
};

// Whether the intervention removes the circuit from the clean run.
constexpr bool is_knockout(Intervention intervention) {
  return intervention.fixes_circuit && intervention.fill != Fill::Clean;
}

inline constexpr auto kInterventions = std::to_array<Named<Intervention>>({
    {"patching", {Fill::Corrupted, false}},
    {"zero", {Fill::Zero, false}},
    {"mean", {Fill::Mean, false}},
    {"mean-positional", {Fill::MeanPositional, false}},
    {"restore", {Fill::Clean, true}},
    {"knockout", {Fill::Corrupted, true}},
    {"knockout-zero", {Fill::Zero, true}},
    {"knockout-mean", {Fill::Mean, true}},
    {"knockout-mean-positional", {Fill::MeanPositional, true}},
});

}  // namespace circuitsweep
