#pragma once

// Causal attention over packed rows, with each key and value taken from this run or from the fixed one.

#include <cstdint>

#include "kernels/heads.h"
#include "kernels/rows.h"
#include "kernels/scalar.h"

namespace circuitsweep::kernels {

// Where one token of a prompt is kept.
struct TokenPlace {
  static constexpr std::int32_t kNone = -1;
  std::int32_t own = kNone;    // its row in this run, if it is computed
  std::int32_t fixed = kNone;  // its row in the fixed run
};

// A row's prompt: the places path[0 .. length), among which it stands at `position`.
struct RowPrompt {
  std::int32_t path = 0;
  std::int32_t position = 0;
  std::int32_t length = 0;
};

struct AttentionShape {
  static constexpr int kPadding = 16;  // scores are padded to whole vectors

  HeadLayout layout;
  float scale = 1;
  float cap = 0;
  int window = 0;
  const RowPrompt* prompts = nullptr;
  const TokenPlace* places = nullptr;
  int copies = 1;  // independent runs, interleaved: token t of copy c is row t · copies + c
  Rows fixed_qkv;

  CIRCUITSWEEP_KERNEL static int padded(int count) { return (count + kPadding - 1) / kPadding * kPadding; }
  CIRCUITSWEEP_KERNEL int visible(int available) const {
    return window > 0 && window < available ? window : available;
  }

  // j -> one head of the j-th token from `path` on: from `own`, if given and the token is computed.
  CIRCUITSWEEP_KERNEL auto finder(const TokenPlace* path, int row, const Rows& own, int column) const {
    const float* computed = own ? own[row % copies] : nullptr;
    return [=, own_stride = own.stride * copies, fixed = fixed_qkv.data + column * layout.d_head,
            fixed_stride = fixed_qkv.stride](int j) -> const float* {
      const TokenPlace place = path[j];
      return computed != nullptr && place.own >= 0 ? computed + place.own * own_stride
                                                   : fixed + place.fixed * fixed_stride;
    };
  }

  CIRCUITSWEEP_KERNEL bool starts_prompt(int row) const {
    return row == 0 || prompts[row / copies].path != prompts[(row - 1) / copies].path;
  }

  // A prompt's earlier tokens lie far apart in memory, and the next job reads the head beside this one.
  template <class Lanes, class Find>
  CIRCUITSWEEP_KERNEL void prefetch_next_head(const Lanes& lanes, Find heads, int count) const {
    for (int j = 0; j < count; ++j) lanes.prefetch(heads(j) + layout.d_head, layout.d_head);
  }

  // The scaled and capped products of x with `count` heads, padded with -∞.
  template <class Lanes, class Find>
  CIRCUITSWEEP_KERNEL void scores(const Lanes& lanes, const float* x, int count, Find others,
                                  float* out) const {
    lanes.dots(x, layout.d_head, count, others, out);
    lanes.each(padded(count), [=, s = scale](int j) { out[j] = j < count ? out[j] * s : kMinusInfinity; });
    if (cap > 0) {
      lanes.each(padded(count),
                 [=, c = cap](int j) { out[j] = j < count ? soft_cap(out[j], c) : kMinusInfinity; });
    }
  }
};

// Replaces scores by their softmax, which is exp(score - peak) · inverse_sum.
struct Softmax {
  float peak;
  float inverse_sum;
};
template <class Lanes>
CIRCUITSWEEP_KERNEL Softmax softmax(const Lanes& lanes, const float* scores, int padded, float* out) {
  const float peak = lanes.max(padded, [=](int j) { return scores[j]; });
  lanes.each(padded, [=](int j) { out[j] = exponential(scores[j] - peak); });
  const float inverse_sum = 1 / lanes.sum(padded, [=](int j) { return out[j]; });
  lanes.each(padded, [=](int j) { out[j] *= inverse_sum; });
  return {peak, inverse_sum};
}

template <class Find>
CIRCUITSWEEP_KERNEL auto weighted(const float* weights, Find rows) {
  return [=](int j) { return WeightedRow{rows(j), weights[j]}; };
}

struct Attend {
  static constexpr bool kHeadSized = true;

  struct Job {
    std::int32_t head;
    std::int32_t rows;
    float* q;  // [rows] at `own_stride`; null: the fixed run's
    float* k;
    float* v;
    std::int64_t out;   // where its row 0 goes, in elements
    const float* keep;  // [rows], 0 or 1; null: all 1
  };
  AttentionShape shape;
  const Job* jobs = nullptr;
  std::int64_t own_stride = 0;
  Operand out;
  Rows fixed_z = {};  // optional: `out` is z less this
  Rows z = {};        // optional: a copy in float32

  static int scratch(const HeadLayout& layout, int longest) {
    return layout.d_head + AttentionShape::padded(longest);
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int index) const {
    const Job job = jobs[index];
    if (row >= job.rows) return;
    const HeadLayout layout = shape.layout;
    const RowPrompt prompt = shape.prompts[row / shape.copies];
    const int count = shape.visible(prompt.position + 1);
    const TokenPlace* path = shape.places + prompt.path + prompt.position + 1 - count;
    float* result = z ? z[row] + job.head * layout.d_head : lanes.scratch();
    float* weights = lanes.scratch() + layout.d_head;

    const float* query = shape.finder(path, row, {job.q, own_stride}, job.head)(count - 1);
    const auto keys = shape.finder(path, row, {job.k, own_stride}, layout.key(job.head));
    const auto values = shape.finder(path, row, {job.v, own_stride}, layout.value(job.head));
    if (shape.starts_prompt(row)) {
      shape.prefetch_next_head(lanes, keys, count);
      shape.prefetch_next_head(lanes, values, count);
    }
    shape.scores(lanes, query, count, keys, weights);
    softmax(lanes, weights, AttentionShape::padded(count), weights);
    lanes.combine(layout.d_head, count, weighted(weights, values), result);

    if (fixed_z) {
      const float keep = job.keep != nullptr ? job.keep[row] : 1;
      lanes.each(layout.d_head, [=, fixed = fixed_z[row] + job.head * layout.d_head](int i) {
        result[i] = keep * (result[i] - fixed[i]);
      });
    }
    out.shifted(job.out).store(lanes, row, layout.d_head, [=](int i) { return result[i]; });
  }
};

// The gradients at each query head's (a job's) q, k and v. Every row gathers its own, first as a query and
// in a second launch as a key, so that no sum depends on timing. Prompts may share no computed row.
struct AttendBackward {
  static constexpr bool kHeadSized = true;
  static constexpr int kStatistics = 3;  // a query's Softmax, and the mean of dz · v under it

  AttentionShape shape;
  Rows qkv;
  Rows dz;          // [rows, heads · d_head]
  Rows statistics;  // [rows, heads · kStatistics]
  Rows gradient;    // [rows, 3 · heads · d_head]
  bool keys = false;

  static int scratch(int longest) { return 3 * AttentionShape::padded(longest); }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int head) const {
    if (keys) {
      as_key(lanes, row, head);
    } else {
      as_query(lanes, row, head);
    }
  }

  CIRCUITSWEEP_KERNEL Rows head_of(const Rows& rows, int column) const {
    return {rows.data + column * shape.layout.d_head, rows.stride};
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void as_query(const Lanes& lanes, int row, int head) const {
    const HeadLayout layout = shape.layout;
    const RowPrompt prompt = shape.prompts[row / shape.copies];
    const int count = shape.visible(prompt.position + 1);
    const int padded = AttentionShape::padded(count);
    const TokenPlace* path = shape.places + prompt.path + prompt.position + 1 - count;
    const auto k = shape.finder(path, row, head_of(qkv, layout.key(head)), layout.key(head));
    const auto v = shape.finder(path, row, head_of(qkv, layout.value(head)), layout.value(head));
    if (shape.starts_prompt(row)) {
      shape.prefetch_next_head(lanes, k, count);
      shape.prefetch_next_head(lanes, v, count);
    }
    float* scores = lanes.scratch();
    float* p = scores + padded;
    float* dp = p + padded;

    shape.scores(lanes, head_of(qkv, head)[row], count, k, scores);
    const Softmax normaliser = softmax(lanes, scores, padded, p);
    lanes.each(padded, [=](int j) { dp[j] = 0; });
    lanes.dots(head_of(dz, head)[row], layout.d_head, count, v, dp);
    const float mean = lanes.sum(padded, [=](int j) { return p[j] * dp[j]; });
    lanes.each(padded, [=, scale = shape.scale, cap = shape.cap](int j) {
      dp[j] = p[j] * (dp[j] - mean) * soft_cap_slope(scores[j], cap) * scale;
    });
    lanes.combine(layout.d_head, count, weighted(dp, k), head_of(gradient, head)[row]);

    float* kept = statistics[row] + head * kStatistics;
    kept[0] = normaliser.peak;
    kept[1] = normaliser.inverse_sum;
    kept[2] = mean;
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void as_key(const Lanes& lanes, int row, int head) const {
    const HeadLayout layout = shape.layout;
    const RowPrompt prompt = shape.prompts[row / shape.copies];
    const int count = shape.visible(prompt.length - prompt.position);
    const TokenPlace* path = shape.places + prompt.path + prompt.position;
    const auto q = shape.finder(path, row, head_of(qkv, head), head);
    const auto g = shape.finder(path, row, head_of(dz, head), head);
    const auto kept =
        shape.finder(path, row, {statistics.data + head * kStatistics, statistics.stride}, head);
    float* p = lanes.scratch();
    float* dp = p + AttentionShape::padded(count);

    shape.scores(lanes, head_of(qkv, layout.key(head))[row], count, q, p);
    lanes.dots(head_of(qkv, layout.value(head))[row], layout.d_head, count, g, dp);
    lanes.each(count, [=, scale = shape.scale, cap = shape.cap](int j) {
      const float* query = kept(j);
      const float slope = soft_cap_slope(p[j], cap) * scale;
      p[j] = exponential(p[j] - query[0]) * query[1];
      dp[j] = p[j] * (dp[j] - query[2]) * slope;
    });
    lanes.combine(layout.d_head, count, weighted(dp, q), head_of(gradient, layout.heads + head)[row]);
    lanes.combine(layout.d_head, count, weighted(p, g), head_of(gradient, 2 * layout.heads + head)[row]);
  }
};

}  // namespace circuitsweep::kernels
