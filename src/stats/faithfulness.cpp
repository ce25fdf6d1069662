#include "stats/faithfulness.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <ranges>

namespace circuitsweep {
namespace {

bool is_finite(const Terms& terms) {
  return std::ranges::all_of(std::array{terms.clean.value, terms.corrupt.value, terms.empty.value,
                                        terms.full.value, terms.raw.value},
                             [](double value) { return std::isfinite(value); });
}

// The term that a criterion maps to 1.
const Resampled& top_of(const Terms& terms, Criterion criterion) {
  return criterion == Criterion::Score ? terms.full : terms.clean;
}

// How far `term` lies above the value that the criterion maps to 0.
Resampled above_floor(const Resampled& term, const Terms& terms, Criterion criterion) {
  if (criterion == Criterion::Ratio) return term;
  return combine(term, criterion == Criterion::Score ? terms.empty : terms.corrupt, std::minus<>());
}

Resampled denominator(const Terms& terms, Criterion criterion) {
  return above_floor(top_of(terms, criterion), terms, criterion);
}

std::optional<Resampled> normalized(const Terms& terms, Criterion criterion) {
  const double least = 1e-6 * std::max(1.0, std::abs(top_of(terms, criterion).value));
  const auto divide = [least](double above, double whole) {
    // Adding 0 turns -0 into 0, for the tables.
    return std::abs(whole) < least ? std::numeric_limits<double>::quiet_NaN() : above / whole + 0.0;
  };
  Resampled quotient =
      combine(above_floor(terms.raw, terms, criterion), denominator(terms, criterion), divide);
  if (!is_finite(terms) || std::isnan(quotient.value)) return std::nullopt;
  return quotient;
}

// The result is empty if any seed has no value.
std::vector<Resampled> each_normalized(std::span<const Terms> seeds, Criterion criterion) {
  std::vector<Resampled> quotients;
  for (const Terms& terms : seeds) {
    std::optional<Resampled> quotient = normalized(terms, criterion);
    if (!quotient) return {};
    quotients.push_back(std::move(*quotient));
  }
  return quotients;
}

Verdict judge_seeds(const Estimate& quotient, std::span<const Terms> seeds, Criterion criterion,
                    double threshold) {
  // The denominator costs a resampling, and could not change this verdict.
  if (verdict_of(quotient, threshold) == Verdict::Inconclusive) return Verdict::Inconclusive;
  std::vector<Resampled> denominators;
  for (const Terms& terms : seeds) denominators.push_back(denominator(terms, criterion));
  return verdict_of(quotient, threshold, mean_estimate(denominators));
}

Band band_of(double score) {
  if (score >= 0.85) return Band::Strong;
  if (score >= 0.70) return Band::Moderate;
  return score >= 0.50 ? Band::Weak : Band::Poor;
}

}  // namespace

std::string_view status_text(ScoreStatus status) {
  switch (status) {
    case ScoreStatus::Ok:
      return kOkStatus;
    case ScoreStatus::Degenerate:
      return "no score: the full and the empty circuit give the same metric";
    case ScoreStatus::NotFinite:
      return "failed: the metric of an example is NaN or infinite";
  }
  std::unreachable();
}

Verdict verdict_of(const Estimate& estimate, double threshold, const std::optional<Estimate>& denominator) {
  if (std::isnan(estimate.value)) return Verdict::None;
  if (denominator && denominator->low <= 0 && denominator->high >= 0) return Verdict::Inconclusive;
  if (estimate.low >= threshold) return Verdict::Met;
  return estimate.high < threshold ? Verdict::NotMet : Verdict::Inconclusive;
}

Faithfulness faithfulness(const Terms& cell, Criterion criterion, double threshold) {
  return faithfulness(std::span(&cell, 1), criterion, threshold);
}

Faithfulness faithfulness(std::span<const Terms> seeds, Criterion criterion, double threshold) {
  if (!std::ranges::all_of(seeds, is_finite)) return {.status = ScoreStatus::NotFinite};
  const std::vector<Resampled> scores = each_normalized(seeds, Criterion::Score);
  Faithfulness result{.status = scores.empty() ? ScoreStatus::Degenerate : ScoreStatus::Ok,
                      .score = mean_estimate(scores),
                      .score_vs_corrupt = mean_estimate(each_normalized(seeds, Criterion::ScoreVsCorrupt)),
                      .ratio = mean_estimate(each_normalized(seeds, Criterion::Ratio))};
  if (result.score) {
    result.band = band_of(result.score->value);
    result.score_sd = standard_deviation(scores | std::views::transform(&Resampled::value) |
                                         std::ranges::to<std::vector>());
  }
  if (const auto judged = by_criterion(criterion, result.score, result.score_vs_corrupt, result.ratio))
    result.verdict = judge_seeds(*judged, seeds, criterion, threshold);
  return result;
}

std::optional<Resampled> resampled_score(const Terms& cell) { return normalized(cell, Criterion::Score); }

Resampled area_under(std::span<const ScoredSize> curve, Area area) {
  std::vector<const ScoredSize*> points;
  for (const ScoredSize& point : curve) points.push_back(&point);
  std::ranges::stable_sort(points, {}, &ScoredSize::fraction);

  Resampled sum{0, std::vector<double>(kResamples), curve.front().score.rows};
  for (std::size_t i = 0; i < points.size(); ++i) {
    const double left = points[i == 0 ? i : i - 1]->fraction;
    const double right = points[std::min(i + 1, points.size() - 1)]->fraction;
    sum = combine(sum, points[i]->score, [&](double total, double score) {
      return total + (right - left) / 2 * (area == Area::Cpr ? score : std::abs(1 - score));
    });
  }
  return sum;
}

}  // namespace circuitsweep
