#pragma once

#include "kernels/portable/attention.h"

namespace circuitsweep::kernels {

// The gradients at the q, k and v of each query head (a job). The kernel runs twice: first each row sums its
// gradient as a query, and then, with `keys`, as a key and a value. No two calls add to one sum, so no result
// depends on timing. A row's first prompt must hold every token that attends to that row.
struct AttendBackward {
  static constexpr bool kHeadSized = true;
  // A query's statistics: its Softmax, and the mean of dz · v under it.
  static constexpr int kPeak = 0;
  static constexpr int kInverseSum = 1;
  static constexpr int kMean = 2;
  static constexpr int kStatistics = 3;

  // Each pointer is to row 0 of a matrix that is d_head wide.
  struct Job {
    std::int32_t head;
    float* q;  // null, like k and v, to take the base run's
    float* k;
    float* v;
    float* dz;
    float* dq;  // null, like dk and dv, if that gradient is not wanted
    float* dk;
    float* dv;
  };
  AttentionShape shape;
  const Job* jobs = nullptr;
  std::int64_t qkv_stride = 0;
  std::int64_t dz_stride = 0;
  std::int64_t gradient_stride = 0;
  Rows statistics;  // [rows, heads · kStatistics]
  bool keys = false;

  static int scratch(int longest) { return 3 * with_padding(longest); }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int index) const {
    const TokenGroup group = shape.group<Lanes>(row, {.count = shape.rows});
    if (group.count == 0) return;
    const Job job = jobs[index];
    if (!keys) {
      as_queries(lanes, group, job);
    } else if (job.dk != nullptr || job.dv != nullptr) {
      as_keys(lanes, group, job);
    }
  }

  // The group's own rows of a matrix. If it is null, they come from `column` of the base run.
  template <class Lanes>
  CIRCUITSWEEP_KERNEL auto heads_of(const Lanes& lanes, const TokenGroup& group, const Rows& rows,
                                    int column = 0) const {
    return shape.heads_of(lanes, group, shape.finder(group.path + group.position, group.copy, rows, column));
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void as_queries(const Lanes& lanes, const TokenGroup& group, const Job& job) const {
    const int head = job.head;
    const HeadLayout layout = shape.layout;
    const TokenWindow met = shape.keys_of(group);
    const int padded = met.padded();
    const auto k = shape.finder(met.path, group.copy, {job.k, qkv_stride}, layout.key(head));
    const auto v = shape.finder(met.path, group.copy, {job.v, qkv_stride}, layout.value(head));
    const auto scores = scratch_rows<Lanes>(group, lanes.scratch(), padded);
    const auto changes = scratch_rows<Lanes>(group, lanes.scratch() + group.count * padded, padded);
    float* p = lanes.scratch() + 2 * group.count * padded;

    shape.prefetch_next_head(lanes, k, met.count);
    shape.prefetch_next_head(lanes, v, met.count);
    lanes.dots(heads_of(lanes, group, {job.q, qkv_stride}, head), layout.d_head, met.count, k, scores);
    lanes.dots(heads_of(lanes, group, {job.dz, dz_stride}), layout.d_head, met.count, v, changes);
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
    if (job.dq != nullptr)
      lanes.weigh(changes, layout.d_head, met.count, k, heads_of(lanes, group, {job.dq, gradient_stride}));
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void as_keys(const Lanes& lanes, const TokenGroup& group, const Job& job) const {
    const int head = job.head;
    const HeadLayout layout = shape.layout;
    const TokenWindow met = shape.queries_of(group);
    const int padded = met.padded();
    const auto q = shape.finder(met.path, group.copy, {job.q, qkv_stride}, head);
    const auto g = shape.finder(met.path, group.copy, {job.dz, dz_stride}, head);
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
    lanes.dots(heads_of(lanes, group, {job.k, qkv_stride}, layout.key(head)), layout.d_head, met.count, q,
               weights);
    lanes.dots(heads_of(lanes, group, {job.v, qkv_stride}, layout.value(head)), layout.d_head, met.count, g,
               changes);
    for (int token = 0; token < group.count; ++token) shape.to_scores(lanes, met, token, weights[token]);
    with_statistic(kMean, [scale = shape.scale, cap = shape.cap](float& score, float& dp, float mean) {
      dp = (dp - mean) * soft_cap_slope(score, cap) * scale;
    });
    with_statistic(kPeak, [](float& p, float& /*dp*/, float peak) { p = exponential(p - peak); });
    with_statistic(kInverseSum, [](float& p, float& dp, float inverse_sum) {
      p *= inverse_sum;
      dp *= p;
    });
    if (job.dk != nullptr)
      lanes.weigh(changes, layout.d_head, met.count, q, heads_of(lanes, group, {job.dk, gradient_stride}));
    if (job.dv != nullptr)
      lanes.weigh(weights, layout.d_head, met.count, g, heads_of(lanes, group, {job.dv, gradient_stride}));
  }
};

}  // namespace circuitsweep::kernels
