#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/named.h"
#include "circuitsweep/intervention.h"
#include "stats/ability.h"
#include "stats/bootstrap.h"

// The one rule for verdicts (docs/results.md). The tables, the terminal, the report, the library and the
// search for the smallest size all take theirs from decide_verdict.
namespace circuitsweep {

enum class Verdict { None, Met, NotMet, Inconclusive, NoClaim };

inline constexpr auto kVerdicts = std::to_array<Named<Verdict>>({
    {"", Verdict::None},
    {"met", Verdict::Met},
    {"not met", Verdict::NotMet},
    {"inconclusive", Verdict::Inconclusive},
    {"no claim", Verdict::NoClaim},
});

// Where an interval lies, seen from a threshold. An interval that starts at the threshold is above it.
enum class ThresholdSide { None, Above, Below, Across };
ThresholdSide side_of(const Estimate& estimate, double threshold);  // None if the estimate has no value

// All that a verdict rests on.
struct Findings {
  TaskFindings task;
  Estimate tested;                      // what is set against the threshold; NaN if it does not exist
  std::optional<Estimate> denominator;  // if `tested` is a quotient
  std::optional<bool> above_chance;     // of the circuit's own metric, in a test of sufficiency
};

// What a reader of a verdict should also know. None of it changes the verdict.
struct Qualifiers {
  bool shares_rows = false;  // some evaluated rows also served to find the circuit
  bool has_random_circuits = false;
  bool whole_graph = false;
  bool empty_passes = false;                   // the empty circuit reaches the threshold too
  std::optional<std::size_t> search_pairs;     // the distinct pairs on which a search chose the size
  std::optional<std::size_t> small_own_group;  // as in MeanSource

  void merge(const Qualifiers& other_seed);
};

// The columns `verdict` and `note`.
struct Ruling {
  Verdict verdict = Verdict::None;
  std::string note;
};

inline constexpr std::string_view kUnclearDenominator = "what there is to recover is not clear of zero";

// Why these rows support no claim about any circuit, and no comparison of circuits. Empty if they do.
std::optional<Ruling> obstacle_of(const TaskFindings& task);

Ruling decide_verdict(const Findings& findings, double threshold);

// Adds to the note what qualifies the verdict of a test under `intervention`.
Ruling qualified(Ruling ruling, Intervention intervention, const Qualifiers& qualifiers);

}  // namespace circuitsweep
