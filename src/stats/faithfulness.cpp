#include "stats/faithfulness.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <limits>
#include <ranges>

namespace circuitsweep {
namespace {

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

// The least denominator that is not taken for zero, among values of this magnitude.
double least_denominator(double magnitude) { return 1e-6 * std::max(1.0, std::abs(magnitude)); }

std::optional<Resampled> normalized(const Terms& terms, Criterion criterion) {
  const double least = least_denominator(top_of(terms, criterion).value);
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

template <class Statistic>
std::vector<Resampled> each_seed(std::span<const Terms> seeds, const Statistic& statistic) {
  return {std::from_range, seeds | std::views::transform(statistic)};
}

// `scores` has its three quotients set.
Findings findings_of(const Faithfulness& scores, std::span<const Terms> seeds, const TestSetup& setup) {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  const Criterion criterion = criterion_under(setup.intervention, setup.criterion);
  const auto whole = [&](const Terms& terms) { return denominator(terms, criterion); };
  const auto run = [&](Resampled Terms::* term) {
    return each_seed(
        seeds, [&](const Terms& terms) { return against_chance(terms.*term, terms.corrupt, setup.metric); });
  };
  Findings findings{.task = task_findings(run(&Terms::clean), setup.metric, setup.chance, setup.witnessed),
                    .tested = by_criterion(criterion, scores.score, scores.score_vs_corrupt, scores.ratio)
                                  .value_or(Estimate{kNaN, kNaN, kNaN}),
                    .denominator = mean_estimate(each_seed(seeds, whole))};
  if (!is_knockout(setup.intervention)) {
    findings.above_chance =
        is_above_chance(estimate(mean_over_seeds(run(&Terms::raw))), setup.metric, setup.chance);
  }
  return findings;
}

// Whether the empty circuit reaches the threshold too, as it can by a criterion that does not start from it.
bool empty_passes(std::span<const Terms> seeds, Criterion criterion, double threshold) {
  if (criterion == Criterion::Score) return false;
  const auto of_empty = [&](const Terms& terms) {
    const double floor = criterion == Criterion::Ratio ? 0 : terms.corrupt.value;
    return (terms.empty.value - floor) / (terms.clean.value - floor);
  };
  return mean_of(seeds, of_empty) >= threshold;
}

Band band_of(double score) {
  if (score >= 0.85) return Band::Strong;
  if (score >= 0.70) return Band::Moderate;
  return score >= 0.50 ? Band::Weak : Band::Poor;
}

}  // namespace

bool is_finite(const Terms& terms) {
  return std::ranges::all_of(std::array{terms.clean.value, terms.corrupt.value, terms.empty.value,
                                        terms.full.value, terms.raw.value},
                             [](double value) { return std::isfinite(value); });
}

std::string_view status_text(ScoreStatus status) {
  switch (status) {
    case ScoreStatus::Ok:
      return kOkStatus;
    case ScoreStatus::Degenerate:
      return "no score: the full and the empty circuit give the same metric";
    case ScoreStatus::NotFinite:
      return "failed: the metric is NaN or infinite";
  }
  std::unreachable();
}

Faithfulness faithfulness(const Terms& cell, const TestSetup& setup) {
  return faithfulness(std::span(&cell, 1), setup);
}

Faithfulness faithfulness(std::span<const Terms> seeds, const TestSetup& setup) {
  const Estimate clean = estimate(mean_over_seeds(each_seed(seeds, &Terms::clean)));
  if (!std::ranges::all_of(seeds, is_finite)) return {.status = ScoreStatus::NotFinite, .clean = clean};
  const std::vector<Resampled> scores = each_normalized(seeds, Criterion::Score);
  Faithfulness result{.status = scores.empty() ? ScoreStatus::Degenerate : ScoreStatus::Ok,
                      .score = mean_estimate(scores),
                      .score_vs_corrupt = mean_estimate(each_normalized(seeds, Criterion::ScoreVsCorrupt)),
                      .ratio = has_ratio(setup.metric)
                                   ? mean_estimate(each_normalized(seeds, Criterion::Ratio))
                                   : std::nullopt,
                      .clean = clean};
  result.findings = findings_of(result, seeds, setup);
  const Criterion criterion = criterion_under(setup.intervention, setup.criterion);
  Ruling ruling = decide_verdict(result.findings, setup.threshold);
  if (result.score && ruling.verdict == Verdict::None)
    ruling.note = std::format("the criterion `{}` has no value", name_in(kCriteria, criterion));
  Qualifiers qualifiers = setup.qualifiers;
  qualifiers.empty_passes = empty_passes(seeds, criterion, setup.threshold);
  result.ruling = qualified(std::move(ruling), setup.intervention, qualifiers);
  if (result.score) {
    if (result.ruling.verdict != Verdict::NoClaim) result.band = band_of(result.score->value);
    result.score_sd = standard_deviation(scores | std::views::transform(&Resampled::value) |
                                         std::ranges::to<std::vector>());
  }
  return result;
}

std::optional<double> row_error(std::span<const double> raw, std::span<const double> empty,
                                std::span<const double> full) {
  const auto distance_from_full = [&](std::span<const double> values) {
    return mean_of(
        std::views::zip_transform([](double a, double b) { return std::abs(a - b); }, values, full));
  };
  const double whole = distance_from_full(empty);
  const double error = distance_from_full(raw) / whole;
  if (whole < least_denominator(mean_of(full)) || !std::isfinite(error)) return std::nullopt;
  return error;
}

std::optional<Resampled> resampled_score(const Terms& cell) { return normalized(cell, Criterion::Score); }

Resampled area_under(std::span<const ScoredSize> curve, Area area) {
  std::vector<const ScoredSize*> points;
  for (const ScoredSize& point : curve) points.push_back(&point);
  std::ranges::stable_sort(points, {}, &ScoredSize::fraction);

  Resampled sum{0, std::vector<double>(kResamples), curve.front().score.rows, curve.front().score.pairs};
  for (std::size_t i = 0; i < points.size(); ++i) {
    const double left = points[i == 0 ? i : i - 1]->fraction;
    const double right = points[std::min(i + 1, points.size() - 1)]->fraction;
    sum = combine(sum, points[i]->score, [&](double total, double score) {
      return total + (right - left) / 2 * (area == Area::Score ? score : std::abs(1 - score));
    });
  }
  return sum;
}

}  // namespace circuitsweep
