#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/named.h"
#include "circuitsweep/intervention.h"
#include "stats/bootstrap.h"

// The one rule for verdicts (docs/results.md). The tables, the terminal, the report, the library and the
// search for the smallest size all take theirs from decide_verdict.
namespace circuitsweep {

// With fewer distinct pairs, a percentile interval is too narrow to decide anything.
inline constexpr std::size_t kFewestPairs = 20;

enum class Verdict { None, Met, NotMet, Inconclusive, NoClaim };

inline constexpr auto kVerdicts = std::to_array<Named<Verdict>>({
    {"", Verdict::None},
    {"met", Verdict::Met},
    {"not met", Verdict::NotMet},
    {"inconclusive", Verdict::Inconclusive},
    {"no claim", Verdict::NoClaim},
});

// Where an interval lies, seen from a threshold. An interval that starts at the threshold is above it.
enum class Side { None, Above, Below, Across };
Side side_of(const Estimate& estimate, double threshold);  // None if the estimate has no value

// The mean metric of a model that guesses. It means nothing for a metric with Chance::None.
double chance_of(Metric metric, std::span<const Pair* const> pairs);

// Whether the whole interval of a mean metric is above `chance`. Empty if the metric has no chance level.
std::optional<bool> is_above_chance(const Estimate& mean, Metric metric, double chance);

// Whether the model does the task, by the clean run's mean metric. With too few pairs, a mean that is above
// chance but not clearly so leaves that open.
std::optional<bool> is_capable(const Estimate& clean, Metric metric, double chance,
                               std::size_t distinct_pairs);

// What is known of a model on the evaluated rows, whatever the circuit.
struct TaskFindings {
  std::optional<bool> capable;                // from is_capable
  std::optional<std::size_t> distinct_pairs;  // of the seed with the fewest; empty if they were not counted
};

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
