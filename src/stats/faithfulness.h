#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "base/named.h"
#include "circuitsweep/intervention.h"
#include "stats/bootstrap.h"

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

enum class Verdict { None, Met, NotMet, Inconclusive };

inline constexpr auto kVerdicts = std::to_array<Named<Verdict>>({
    {"", Verdict::None},
    {"met", Verdict::Met},
    {"not met", Verdict::NotMet},
    {"inconclusive", Verdict::Inconclusive},
});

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

enum class ScoreStatus {
  Ok,
  Degenerate,  // the full and the empty circuit do not differ: a finding, not a failure
  NotFinite,   // an example's metric is NaN or infinite: a failure
};

struct Faithfulness {
  ScoreStatus status = ScoreStatus::Ok;
  // Each of the three is empty if its denominator vanishes. Under NotFinite, all are empty.
  std::optional<Estimate> score;             // (raw - empty) / (full - empty)
  std::optional<Estimate> score_vs_corrupt;  // (raw - corrupt) / (clean - corrupt)
  std::optional<Estimate> ratio;             // raw / clean
  std::optional<double> score_sd;            // between seeds, if there are several
  Verdict verdict = Verdict::None;           // None if the criterion has no value
  Band band = Band::None;                    // of `score`
};

std::optional<Resampled> resampled_score(const Terms& cell);  // empty if Faithfulness::score is empty

inline constexpr std::string_view kOkStatus = "ok";
inline constexpr std::string_view kFailedStatus = "failed: ";  // how the status of a failure starts

// The `status` column: "ok", or the reason why there is no score.
std::string_view status_text(ScoreStatus status);

// The one rule for verdicts. The threshold is met, or not met, only if the whole interval is on one side of
// it. If the estimate is a quotient, it is also inconclusive if its denominator cannot be told from zero.
Verdict verdict_of(const Estimate& estimate, double threshold,
                   const std::optional<Estimate>& denominator = {});

// Scores one cell, or the same cell under several seeds. The values are then means over the seeds, and a
// value is empty if any seed lacks it.
Faithfulness faithfulness(const Terms& cell, Criterion criterion, double threshold);
Faithfulness faithfulness(std::span<const Terms> seeds, Criterion criterion, double threshold);

struct ScoredSize {
  double fraction = 0;  // Size::fraction
  Resampled score;
};

enum class Area { Cpr, Cmd };

// The trapezoid area under the score (Cpr) or under |1 - score| (Cmd), from the least size to the greatest.
// `curve` has at least two sizes of one seed, in any order.
Resampled area_under(std::span<const ScoredSize> curve, Area area);

}  // namespace circuitsweep
