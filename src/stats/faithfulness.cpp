#include "stats/faithfulness.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

namespace circuitsweep {
namespace {

bool is_finite(const Terms& terms) {
  return std::ranges::all_of(std::array{terms.clean.value, terms.corrupt.value, terms.empty.value,
                                        terms.full.value, terms.raw.value},
                             [](double value) { return std::isfinite(value); });
}

// What a criterion counts as 1.
const Resampled& top_of(const Terms& terms, Criterion criterion) {
  return criterion == Criterion::Score ? terms.full : terms.clean;
}

// How far `term` lies above what the criterion counts as 0.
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
  Resampled share = combine(above_floor(terms.raw, terms, criterion), denominator(terms, criterion), divide);
  if (!is_finite(terms) || std::isnan(share.value)) return std::nullopt;
  return share;
}

// Empty where any seed has no value.
std::vector<Resampled> each_normalized(std::span<const Terms> seeds, Criterion criterion) {
  std::vector<Resampled> shares;
  for (const Terms& terms : seeds) {
    std::optional<Resampled> share = normalized(terms, criterion);
    if (!share) return {};
    shares.push_back(std::move(*share));
  }
  return shares;
}

Verdict verdict_of(const Estimate& share, std::span<const Terms> seeds, Criterion criterion,
                   double threshold) {
  if (share.low < threshold && share.high >= threshold) return Verdict::Inconclusive;
  std::vector<Resampled> denominators;
  for (const Terms& terms : seeds) denominators.push_back(denominator(terms, criterion));
  const Estimate whole = estimate(mean_over_seeds(denominators));
  if (whole.low <= 0 && whole.high >= 0) return Verdict::Inconclusive;
  return share.low >= threshold ? Verdict::Met : Verdict::NotMet;
}

Band band_of(double score) {
  if (score >= 0.85) return Band::Strong;
  if (score >= 0.70) return Band::Moderate;
  return score >= 0.50 ? Band::Weak : Band::Poor;
}

}  // namespace

std::string_view status_text(ScoreStatus status) {
  if (status == ScoreStatus::Degenerate)
    return "no score: the full and the empty circuit give the same metric";
  return status == ScoreStatus::NotFinite ? "failed: the metric of an example is NaN or infinite" : "ok";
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
    std::vector<double> values(scores.size());
    std::ranges::transform(scores, values.begin(), &Resampled::value);
    result.score_sd = standard_deviation(values);
  }
  const std::optional<Estimate>& judged = criterion == Criterion::Score   ? result.score
                                          : criterion == Criterion::Ratio ? result.ratio
                                                                          : result.score_vs_corrupt;
  if (judged) result.verdict = verdict_of(*judged, seeds, criterion, threshold);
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
