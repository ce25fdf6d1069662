#pragma once

#include "kernels/portable/attention.h"

namespace circuitsweep::kernels {

// The gradients at the q, k and v of each query head (a job). The kernel runs twice: first each row sums its
// gradient as a query, and then, with `keys`, as a key and a value. No two calls add to one sum, so no result
// depends on timing. The prompts must not share any computed row.
struct AttendBackward {
  static constexpr bool kHeadSized = true;
  // A query's statistics: its Softmax, and the mean of dz · v under it.
  static constexpr int kPeak = 0;
  static constexpr int kInverseSum = 1;
  static constexpr int kMean = 2;
  static constexpr int kStatistics = 3;

  AttentionShape shape;
  Rows qkv;
  Rows dz;          // [rows, heads · d_head]
  Rows statistics;  // [rows, heads · kStatistics]
  Rows gradient;    // [rows, 3 · heads · d_head]
  bool keys = false;

  static int scratch(int longest) { return 3 * with_padding(longest); }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int head) const {
    const TokenGroup group = shape.group<Lanes>(row, {.count = shape.rows});
    if (group.count == 0) return;
    if (keys) {
      as_keys(lanes, group, head);
    } else {
      as_queries(lanes, group, head);
    }
  }

  CIRCUITSWEEP_KERNEL auto finder(const TokenPlace* path, int copy, const Rows& rows, int column) const {
    return shape.finder(path, copy, {rows.data + column * shape.layout.d_head, rows.stride}, column);
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL auto heads_of(const Lanes& lanes, const TokenGroup& group, const Rows& rows,
                                    int column) const {
    return shape.heads_of(lanes, group, finder(group.path + group.position, group.copy, rows, column));
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void as_queries(const Lanes& lanes, const TokenGroup& group, int head) const {
    const HeadLayout layout = shape.layout;
    const TokenWindow met = shape.keys_of(group);
    const int padded = met.padded();
    const auto k = finder(met.path, group.copy, qkv, layout.key(head));
    const auto v = finder(met.path, group.copy, qkv, layout.value(head));
    const auto scores = scratch_rows<Lanes>(group, lanes.scratch(), padded);
    const auto changes = scratch_rows<Lanes>(group, lanes.scratch() + group.count * padded, padded);
    float* p = lanes.scratch() + 2 * group.count * padded;

    shape.prefetch_next_head(lanes, k, met.count);
    shape.prefetch_next_head(lanes, v, met.count);
    lanes.dots(heads_of(lanes, group, qkv, head), layout.d_head, met.count, k, scores);
    lanes.dots(heads_of(lanes, group, dz, head), layout.d_head, met.count, v, changes);
    for (int token = 0; token < group.count; ++token) {
      float* score = scores[token];
      float* dp = changes[token];
      shape.to_scores(lanes, met, token, score);
      const Softmax normaliser = softmax(lanes, score, padded, p);
      const float mean = lanes.sum(padded, [=](int j) { return p[j] * dp[j]; });
      lanes.each(padded, [=, scale = shape.scale, cap = shape.cap](int j) {
        dp[j] = p[j] * (dp[j] - mean) * soft_cap_slope(score[j], cap) * scale;
      });
      float* kept = statistics[group.row(token)] + head * kStatistics;
      kept[kPeak] = normaliser.peak;
      kept[kInverseSum] = normaliser.inverse_sum;
      kept[kMean] = mean;
    }
    lanes.weigh(changes, layout.d_head, met.count, k, heads_of(lanes, group, gradient, head));
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void as_keys(const Lanes& lanes, const TokenGroup& group, int head) const {
    const HeadLayout layout = shape.layout;
    const TokenWindow met = shape.queries_of(group);
    const int padded = met.padded();
    const auto q = finder(met.path, group.copy, qkv, head);
    const auto g = finder(met.path, group.copy, dz, head);
    const auto weights = scratch_rows<Lanes>(group, lanes.scratch(), padded);
    const auto changes = scratch_rows<Lanes>(group, lanes.scratch() + group.count * padded, padded);

    // Calls f(weight, change, the query's statistic) for every key and query. The three statistics are
    // gathered into one row in turn, since scratch limits the length of a GPU's prompts. The padding is never
    // read.
    const auto with_statistic = [&](int statistic, auto f) {
      float* gathered = lanes.scratch() + 2 * group.count * padded;
      const Rows kept{statistics.data + head * kStatistics + statistic, statistics.stride};
      lanes.each(met.count, [=, query = shape.finder(met.path, group.copy, kept, head)](int j) {
        gathered[j] = *query(j);
      });
      for (int token = 0; token < group.count; ++token)
        lanes.each(padded,
                   [=, p = weights[token], dp = changes[token]](int j) { f(p[j], dp[j], gathered[j]); });
    };
    lanes.dots(heads_of(lanes, group, qkv, layout.key(head)), layout.d_head, met.count, q, weights);
    lanes.dots(heads_of(lanes, group, qkv, layout.value(head)), layout.d_head, met.count, g, changes);
    for (int token = 0; token < group.count; ++token) shape.to_scores(lanes, met, token, weights[token]);
    with_statistic(kMean, [scale = shape.scale, cap = shape.cap](float& score, float& dp, float mean) {
      dp = (dp - mean) * soft_cap_slope(score, cap) * scale;
    });
    with_statistic(kPeak, [](float& p, float& /*dp*/, float peak) { p = exponential(p - peak); });
    with_statistic(kInverseSum, [](float& p, float& dp, float inverse_sum) {
      p *= inverse_sum;
      dp *= p;
    });
    lanes.weigh(changes, layout.d_head, met.count, q, heads_of(lanes, group, gradient, layout.heads + head));
    lanes.weigh(weights, layout.d_head, met.count, g,
                heads_of(lanes, group, gradient, 2 * layout.heads + head));
  }
};

}  // namespace circuitsweep::kernels
