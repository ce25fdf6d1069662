#pragma once

// From logits to a metric, and to its gradient.

#include <cstdint>

#include "circuitsweep/metric.h"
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

struct Answer {
  std::int32_t column;  // of the logits
  bool correct;
};

// One metric for each row of logits and, if asked for, its gradient.
struct Measure {
  Metric metric = Metric::LogitDiff;
  int width = 0;
  float cap = 0;
  Rows logits;                           // after the cap; overwritten if a gradient is wanted
  const std::int32_t* pairs = nullptr;   // by row: the pair whose answers apply
  const std::int32_t* starts = nullptr;  // [pairs + 1], into `answers`
  const Answer* answers = nullptr;
  Rows clean_logits;  // by pair, for Metric::Kl
  float* values = nullptr;
  Operand gradient = {};  // optional: of MetricTraits::sign · metric, at the logits before the cap

  struct List {
    const Answer* items;
    int count;
  };

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const int pair = pairs[row];
    const List list{answers + starts[pair], starts[pair + 1] - starts[pair]};
    switch (metric) {
      case Metric::LogitDiff:
        values[row] = logit_diff(lanes, row, list);
        break;
      case Metric::ProbDiff:
        values[row] = prob_diff(lanes, row, list);
        break;
      case Metric::Kl:
        values[row] = kl(lanes, row, clean_logits[pair]);
        break;
      case Metric::Accuracy:
        values[row] = accuracy(lanes, logits[row], list);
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
    const float total = log_sum_exp(lanes, x, width);
    const auto signed_probability = [=](int a) {
      return (list.items[a].correct ? 1.F : -1.F) * exponential(x[list.items[a].column] - total);
    };
    const float value = lanes.sum(list.count, signed_probability);
    const auto common = [=](float logit) { return -value * exponential(logit - total); };
    if (gradient) store_gradient(lanes, row, list, common, signed_probability);
    return value;
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL float kl(const Lanes& lanes, int row, const float* clean) const {
    const float* x = logits[row];
    const float total = log_sum_exp(lanes, x, width);
    const float clean_total = log_sum_exp(lanes, clean, width);
    const float value = lanes.sum(width, [=](int i) {
      return exponential(clean[i] - clean_total) * ((clean[i] - clean_total) - (x[i] - total));
    });
    if (gradient) {
      gradient.store(lanes, row, width, [=, c = cap](int i) {
        return (exponential(clean[i] - clean_total) - exponential(x[i] - total)) * soft_cap_slope(x[i], c);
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
