#pragma once

// From logits to a metric, and to its gradient.

#include <cmath>
#include <cstdint>

#include "circuitsweep/metric.h"
#include "kernels/portable/norm.h"
#include "kernels/portable/rows.h"
#include "kernels/portable/scalar.h"

namespace circuitsweep::kernels {

struct CapLogits {
  int width = 0;
  float cap = 0;
  Rows logits;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    lanes.each(width, [x = logits[row], c = cap](int i) { x[i] = soft_cap(x[i], c); });
  }
};

// out = weight · (norm(in) - norm(clean)), from the difference of the two rows. Its error is thus relative to
// that difference, and equal rows give exactly 0.
struct NormaliseChange {
  NormShape norm;
  Rows in;
  Rows clean;
  Operand out;
  const float* weight = nullptr;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const float* x = in[row];
    const float* c = clean[row];
    const auto width = static_cast<float>(norm.width);
    const Moments before = moments(lanes, norm, c);
    const float scale = moments(lanes, norm, x).scale;
    const float shift = norm.centred ? lanes.sum(norm.width, [=](int i) { return x[i] - c[i]; }) / width : 0;
    const auto change = [=](int i) { return (x[i] - c[i]) - shift; };
    const auto square_change = [=](int i) { return change(i) * (2 * (c[i] - before.mean) + change(i)); };
    // The variance changes by 1 / scale² - 1 / before.scale².
    const float variance_change = lanes.sum(norm.width, square_change) / width;
    const float both = scale * before.scale;
    const float scale_change = -variance_change * both * (both / (scale + before.scale));
    out.store(lanes, row, norm.width, [=, w = weight](int i) {
      return (change(i) * scale + (c[i] - before.mean) * scale_change) * w[i];
    });
  }
};

struct Answer {
  std::int32_t column;  // of the logits
  bool correct;
  float weight;  // of its log-probability, under a metric that reads whole answers
};

// One metric for each row of logits and, if asked for, its gradient. A metric that reads whole answers has
// several rows for a pair. It gives each row's term of the sum or, under Metric::Top1, the row's most likely
// token.
struct Measure {
  Metric metric = Metric::LogitDiff;
  int width = 0;
  float cap = 0;
  // After the cap. For Metric::Kl without a cap, they are less the clean run's. They may be overwritten.
  Rows logits;
  const std::int32_t* targets = nullptr;  // by row: the target whose answers apply (engine/targets.h)
  const std::int32_t* starts = nullptr;   // [targets + 1], into `answers`
  const Answer* answers = nullptr;
  const float* total_weights = nullptr;  // by target: the sum of its answers' weights
  Rows clean_logits;                     // by target, for Metric::Kl
  float* values = nullptr;
  Operand gradient = {};  // optional: of MetricTraits::sign · metric, at the logits before the cap

  struct List {
    const Answer* items;
    int count;
  };

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const int target = targets[row];
    const List list{answers + starts[target], starts[target + 1] - starts[target]};
    switch (metric) {
      case Metric::LogitDiff:
        values[row] = logit_diff(lanes, row, list);
        break;
      case Metric::ProbDiff:
        values[row] = prob_diff(lanes, row, list);
        break;
      case Metric::Kl:
        values[row] = kl(lanes, row, clean_logits[target]);
        break;
      case Metric::Accuracy:
        values[row] = accuracy(lanes, logits[row], list);
        break;
      case Metric::LogProb:
      case Metric::LogProbDiff:
        values[row] = weighted_log_probability(lanes, row, list, total_weights[target]);
        break;
      case Metric::Top1:
        values[row] = most_likely(lanes, logits[row]);
        break;
    }
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL float logit_diff(const Lanes& lanes, int row, List list) const {
    const float* x = logits[row];
    const float correct = lanes.sum(list.count, [=](int a) { return list.items[a].correct ? 1.F : 0.F; });
    const auto weight = [=](int a) {
      return list.items[a].correct ? 1 / correct : -1 / (static_cast<float>(list.count) - correct);
    };
    const float value = lanes.sum(list.count, [=](int a) { return weight(a) * x[list.items[a].column]; });
    if (gradient) store_gradient(lanes, row, list, [](float) { return 0.F; }, weight);
    return value;
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL float prob_diff(const Lanes& lanes, int row, List list) const {
    const float* x = logits[row];
    const LogSoftmax log_p = log_softmax(lanes, width, [=](int i) { return x[i]; });
    const auto signed_probability = [=](int a) {
      return (list.items[a].correct ? 1.F : -1.F) * exponential(log_p(x[list.items[a].column]));
    };
    const float value = lanes.sum(list.count, signed_probability);
    const auto common = [=](float logit) { return -value * exponential(log_p(logit)); };
    if (gradient) store_gradient(lanes, row, list, common, signed_probability);
    return value;
  }

  // Where the weights add up to 0 the normaliser cancels, so the answers' logits are all that is read.
  template <class Lanes>
  CIRCUITSWEEP_KERNEL float weighted_log_probability(const Lanes& lanes, int row, List list,
                                                     float total) const {
    const float* x = logits[row];
    const LogSoftmax log_p =
        total == 0 ? LogSoftmax{0, 0} : log_softmax(lanes, width, [=](int i) { return x[i]; });
    const auto weight = [=](int a) { return list.items[a].weight; };
    const float value =
        lanes.sum(list.count, [=](int a) { return weight(a) * log_p(x[list.items[a].column]); });
    const auto common = [=](float logit) { return total == 0 ? 0 : -total * exponential(log_p(logit)); };
    if (gradient) store_gradient(lanes, row, list, common, weight);
    return value;
  }

  // The first column with the greatest logit, which a float holds exactly.
  template <class Lanes>
  CIRCUITSWEEP_KERNEL float most_likely(const Lanes& lanes, const float* x) const {
    const float peak = lanes.max(width, [=](int i) { return x[i]; });
    const float nan_if_any = lanes.sum(width, [=](int i) { return 0 * x[i]; });
    return nan_if_any -
           lanes.max(width, [=](int i) { return x[i] == peak ? -static_cast<float>(i) : kMinusInfinity; });
  }

  // With p the clean probabilities, and u the logits' change less its mean under p, the divergence is
  // log Σ p exp(u) = log(1 + Σ p (exp(u) - 1 - u)). No term of the last sum is negative, so nothing cancels.
  template <class Lanes>
  CIRCUITSWEEP_KERNEL float kl(const Lanes& lanes, int row, const float* clean) const {
    constexpr float kLargestSum = 1e30F;  // below this, no term has reached the limit of `exponential`
    float* change = logits[row];
    if (cap > 0) lanes.each(width, [=](int i) { change[i] -= clean[i]; });
    const LogSoftmax of_clean = log_softmax(lanes, width, [=](int i) { return clean[i]; });
    const auto log_p = [=](int i) { return of_clean(clean[i]); };
    const float mean = lanes.sum(width, [=](int i) { return exponential(log_p(i)) * change[i]; });
    const float sum = lanes.sum(width, [=](int i) { return weighted_expm1(log_p(i), change[i] - mean, 1); });
    float value = log1pf(sum);
    if (!(sum < kLargestSum)) {
      const LogSoftmax whole =
          log_softmax(lanes, width, [=](int i) { return log_p(i) + (change[i] - mean); });
      value = whole.peak + whole.log_sum;
    }
    if (gradient) {  // p less this run's probability, which is p exp(u - value)
      gradient.store(lanes, row, width, [=, c = cap](int i) {
        return -weighted_expm1(log_p(i), (change[i] - mean) - value, 0) *
               soft_cap_slope(clean[i] + change[i], c);
      });
    }
    return value;
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL static float accuracy(const Lanes& lanes, const float* x, List list) {
    const auto best = [&](bool correct) {
      return lanes.max(list.count, [=](int a) {
        return list.items[a].correct == correct ? x[list.items[a].column] : kMinusInfinity;
      });
    };
    const float nan_if_any = lanes.sum(list.count, [=](int a) { return 0 * x[list.items[a].column]; });
    return (best(true) > best(false) ? 1.F : 0.F) + nan_if_any;
  }

  // The gradient is common(logit) in every column, plus extra(a) in answer a's. Scratch: list.count.
  template <class Lanes, class Common, class Extra>
  CIRCUITSWEEP_KERNEL void store_gradient(const Lanes& lanes, int row, List list, Common common,
                                          Extra extra) const {
    float* x = logits[row];
    float* extras = lanes.scratch();
    lanes.each(list.count,
               [=, c = cap](int a) { extras[a] = extra(a) * soft_cap_slope(x[list.items[a].column], c); });
    lanes.each(width, [=, c = cap](int i) { x[i] = common(x[i]) * soft_cap_slope(x[i], c); });
    lanes.each(1, [=](int) {  // in turn, since a token may be listed twice
      for (int a = 0; a < list.count; ++a) x[list.items[a].column] += extras[a];
    });
    gradient.store(lanes, row, width, [=](int i) { return x[i]; });
  }
};

}  // namespace circuitsweep::kernels
