#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "circuitsweep/named.h"
#include "stats/bootstrap.h"

namespace circuitsweep {

enum class Criterion { Score, ScoreVsCorrupt, Ratio };

inline constexpr auto kCriteria = std::to_array<Named<Criterion>>({
    {"score", Criterion::Score},
    {"score_vs_corrupt", Criterion::ScoreVsCorrupt},
    {"ratio", Criterion::Ratio},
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
  // Each is empty where its denominator vanishes, and all are under NotFinite.
  std::optional<Estimate> score;             // (raw - empty) / (full - empty)
  std::optional<Estimate> score_vs_corrupt;  // (raw - corrupt) / (clean - corrupt)
  std::optional<Estimate> ratio;             // raw / clean
  std::optional<double> score_sd;            // between seeds, where there are several
  std::string_view verdict;                  // met, not met or inconclusive; empty without the criterion
  std::string_view band;                     // of `score`: strong, moderate, weak or poor; empty without it
};

std::optional<Resampled> resampled_score(const Terms& cell);  // empty where Faithfulness::score is

// The `status` column: "ok", or the reason why there is no score.
std::string_view status_text(ScoreStatus status);

// One cell, or the same cell under several seeds. The values are then means over the seeds, and one that any
// seed lacks is empty.
Faithfulness faithfulness(const Terms& cell, Criterion criterion, double threshold);
Faithfulness faithfulness(std::span<const Terms> seeds, Criterion criterion, double threshold);

struct ScoredSize {
  double fraction = 0;  // Size::fraction
  Resampled score;
};

enum class Area { Cpr, Cmd };

// The trapezoid area under the score (Cpr) or under |1 - score| (Cmd), from the least size to the greatest.
// `curve` is one seed's sizes, in any order. There are at least two.
Resampled area_under(std::span<const ScoredSize> curve, Area area);

}  // namespace circuitsweep
