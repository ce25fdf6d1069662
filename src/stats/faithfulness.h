#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "base/named.h"
#include "circuitsweep/intervention.h"
#include "stats/bootstrap.h"
#include "stats/verdict.h"

namespace circuitsweep {

enum class Criterion { Score, ScoreVsCorrupt, Ratio };

inline constexpr auto kCriteria = std::to_array<Named<Criterion>>({
    {"score", Criterion::Score},
    {"score_vs_corrupt", Criterion::ScoreVsCorrupt},
    {"ratio", Criterion::Ratio},
});

// What a verdict tests if the job asks for `wanted`. Under a knockout only `score` rises with the circuit's
// effect.
constexpr Criterion criterion_under(Intervention intervention, Criterion wanted) {
  return is_knockout(intervention) ? Criterion::Score : wanted;
}

// A log-probability is below zero, so its ratio to the clean run's would rise as a circuit gets worse.
constexpr bool has_ratio(Metric metric) { return traits(metric).chance != Chance::Corrupted; }

// Chooses among three values, which are given in the order of Criterion.
template <class T>
T by_criterion(Criterion criterion, const T& score, const T& score_vs_corrupt, const T& ratio) {
  switch (criterion) {
    case Criterion::Score:
      return score;
    case Criterion::ScoreVsCorrupt:
      return score_vs_corrupt;
    case Criterion::Ratio:
      return ratio;
  }
  std::unreachable();
}

enum class Band { None, Strong, Moderate, Weak, Poor };

inline constexpr auto kBands = std::to_array<Named<Band>>({
    {"", Band::None},
    {"strong", Band::Strong},
    {"moderate", Band::Moderate},
    {"weak", Band::Weak},
    {"poor", Band::Poor},
});

// The metric of one cell's five runs, each from Bootstrap::mean on the same rows.
struct Terms {
  Resampled clean;
  Resampled corrupt;
  Resampled empty;
  Resampled full;
  Resampled raw;
};

bool is_finite(const Terms& terms);

enum class ScoreStatus {
  Ok,
  Degenerate,  // the full and the empty circuit do not differ: a finding, not a failure
  NotFinite,   // an example's metric is NaN or infinite: a failure
};

// How a cell is tested.
struct TestSetup {
  Intervention intervention;
  Metric metric = Metric::LogitDiff;
  double chance = 0;                       // from chance_of
  Criterion criterion = Criterion::Score;  // the job's
  double threshold = 0;
  Qualifiers qualifiers;
  std::optional<bool> witnessed;  // from capable_by
};

struct Faithfulness {
  ScoreStatus status = ScoreStatus::Ok;
  // Each of the three is empty if its denominator vanishes. Under NotFinite, all are empty.
  std::optional<Estimate> score;             // (raw - empty) / (full - empty)
  std::optional<Estimate> score_vs_corrupt;  // (raw - corrupt) / (clean - corrupt)
  std::optional<Estimate> ratio;             // raw / clean, if has_ratio
  std::optional<double> score_sd;            // between seeds, if there are several
  Estimate clean;
  Findings findings;
  Ruling ruling;
  Band band = Band::None;  // of `score`; None where there is no claim
};

std::optional<Resampled> resampled_score(const Terms& cell);  // empty if Faithfulness::score is empty

inline constexpr std::string_view kOkStatus = "ok";
inline constexpr std::string_view kFailedStatus = "failed: ";  // how the status of a failure starts

// The `status` column: "ok", or the reason why there is no score.
std::string_view status_text(ScoreStatus status);

// Scores one cell, or the same cell under several seeds. The values are then means over the seeds, and a
// value is empty if any seed lacks it.
Faithfulness faithfulness(const Terms& cell, const TestSetup& setup);
Faithfulness faithfulness(std::span<const Terms> seeds, const TestSetup& setup);

// mean |raw - full| / mean |empty - full|, from each example's metric. Unlike in a score, errors of opposite
// signs do not cancel. Empty if the denominator vanishes or a value is not finite.
std::optional<double> row_error(std::span<const double> raw, std::span<const double> empty,
                                std::span<const double> full);

struct ScoredSize {
  double fraction = 0;  // Size::fraction
  Resampled score;
};

enum class Area { Score, Distance };

// The trapezoid area under the score or under its distance from 1, from the least size to the greatest. Over
// MIB's sizes these are CPR and CMD. `curve` has at least two sizes of one seed, in any order.
Resampled area_under(std::span<const ScoredSize> curve, Area area);

}  // namespace circuitsweep
