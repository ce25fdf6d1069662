#pragma once

// Causal attention over packed rows, with each key and value taken from this run or from the base run.

#include <cstdint>

#include "kernels/portable/heads.h"
#include "kernels/portable/rows.h"
#include "kernels/portable/scalar.h"

namespace circuitsweep::kernels {

// Where one token of a prompt is kept.
struct TokenPlace {
  static constexpr std::int32_t kNone = -1;
  std::int32_t row = kNone;       // its row in this run, if it is computed
  std::int32_t base_row = kNone;  // its row in the base run
};

// The prompt that a row belongs to: `length` TokenPlaces from `path` on, among which the row has `position`.
struct RowPrompt {
  std::int32_t path = 0;
  std::int32_t position = 0;
  std::int32_t length = 0;
  std::int32_t first_unshared = 0;  // from this position on, the rows are in no earlier prompt
};

// Consecutive tokens of a prompt, which one call takes together so that it reads their keys and values once.
// A masked token has the weight 0, so a NaN also reaches the earlier tokens of its group.
struct TokenGroup {
  const TokenPlace* path;  // the places of the prompt's tokens
  int position;            // of the group's first token
  int count;               // 0 if the call's row is in an earlier row's group
  int copy;
  int copies;

  CIRCUITSWEEP_KERNEL int row(int token) const { return path[position + token].row * copies + copy; }
};

// The tokens path[0 .. count) that a group meets: the keys of its queries, or the queries of its keys. The
// group's token t meets only the tokens [first + t, end + t).
struct TokenWindow {
  const TokenPlace* path;
  int count;
  int first;
  int end;

  CIRCUITSWEEP_KERNEL int padded() const { return with_padding(count); }
};

struct AttentionShape {
  HeadLayout layout;
  float scale = 1;
  float cap = 0;
  int window = 0;  // if the model has no window, at least the longest prompt's length
  const RowPrompt* prompts = nullptr;
  const TokenPlace* places = nullptr;
  int rows = 0;
  int copies = 1;  // independent runs, interleaved: token t of copy c is row t · copies + c
  Rows base_qkv;

  // The group that `row` leads. Unless all rows are `wanted`, each wanted row is a group by itself.
  template <class Lanes>
  CIRCUITSWEEP_KERNEL TokenGroup group(int row, RowSet wanted) const {
    const RowPrompt prompt = prompts[row / copies];
    int count = wanted.contains(row) ? 1 : 0;
    if (wanted.count == rows) {
      const bool leads = (prompt.position - prompt.first_unshared) % Lanes::kTogether == 0;
      count = leads ? least(Lanes::kTogether, prompt.length - prompt.position) : 0;
    }
    return {places + prompt.path, prompt.position, count, row % copies, copies};
  }

  CIRCUITSWEEP_KERNEL TokenWindow keys_of(const TokenGroup& queries) const {
    const int seen = least(window, queries.position + 1);
    return {queries.path + queries.position + 1 - seen, seen + queries.count - 1, seen - window, seen};
  }

  CIRCUITSWEEP_KERNEL TokenWindow queries_of(const TokenGroup& keys) const {
    const int later = prompts[keys.path[keys.position].row].length - keys.position;
    return {keys.path + keys.position, least(later, window + keys.count - 1), 0, window};
  }

  // Gives a function from j to one head of the token path[j]. The head comes from `computed` if that is given
  // and the token has a row in this run, and otherwise from `column` of the base run.
  CIRCUITSWEEP_KERNEL auto finder(const TokenPlace* path, int copy, const Rows& computed, int column) const {
    float* first = computed ? computed[copy] : nullptr;
    return [=, stride = computed.stride * copies, base = base_qkv.data + column * layout.d_head,
            base_stride = base_qkv.stride](int j) -> float* {
      const TokenPlace place = path[j];
      return first != nullptr && place.row >= 0 ? first + place.row * stride
                                                : base + place.base_row * base_stride;
    };
  }

  // Tokens lie far apart in memory, and the next job reads the neighbouring head. A long prompt needs no
  // prefetching, because the previous group left its keys in the cache.
  template <class Lanes, class Find>
  CIRCUITSWEEP_KERNEL void prefetch_next_head(const Lanes& lanes, Find heads, int count) const {
    if (count > 2 * kPadding) return;
    for (int j = 0; j < count; ++j) lanes.prefetch(heads(j) + layout.d_head, layout.d_head);
  }

  template <class Lanes, class Find>
  CIRCUITSWEEP_KERNEL auto heads_of(const Lanes& lanes, const TokenGroup& group, Find heads) const {
    prefetch_next_head(lanes, heads, group.count);
    return row_group<Lanes>(group.count, heads);
  }

  // Scales and caps the products of a group's token, and gives -∞ to the tokens that it does not meet.
  template <class Lanes>
  CIRCUITSWEEP_KERNEL void to_scores(const Lanes& lanes, const TokenWindow& met, int token, float* x) const {
    const auto meets = [first = met.first + token, end = least(met.end + token, met.count)](int j) {
      return j >= first && j < end;
    };
    if (cap > 0) {
      lanes.each(met.padded(), [=, s = scale, c = cap](int j) {
        x[j] = meets(j) ? soft_cap(x[j] * s, c) : kMinusInfinity;
      });
    } else {
      lanes.each(met.padded(), [=, s = scale](int j) { x[j] = meets(j) ? x[j] * s : kMinusInfinity; });
    }
  }
};

// A group's rows of `width` floats, one after another.
template <class Lanes>
CIRCUITSWEEP_KERNEL auto scratch_rows(const TokenGroup& group, float* first, int width) {
  return row_group<Lanes>(group.count, [=](int token) { return first + token * width; });
}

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

// z = softmax(q kᵀ) v. A job is one query head.
struct Attend {
  static constexpr bool kHeadSized = true;

  struct Job {
    std::int32_t head;
    RowSet rows;
    float* q;  // rows `qkv_stride` apart; null, like k and v, to take the base run's
    float* k;
    float* v;
    std::int64_t out;   // where its row 0 goes, in elements
    const float* keep;  // by row: 1 if the output is live, else 0; null: all 1
  };
  AttentionShape shape;
  const Job* jobs = nullptr;
  std::int64_t qkv_stride = 0;
  Operand out;
  Rows base_z = {};  // optional: `out` gets z less this
  Rows z = {};       // optional: a copy in float32

  static int scratch(const HeadLayout& layout, int longest) { return layout.d_head + with_padding(longest); }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int index) const {
    const Job job = jobs[index];
    const TokenGroup group = shape.group<Lanes>(row, job.rows);
    if (group.count == 0) return;
    const HeadLayout layout = shape.layout;
    const TokenWindow met = shape.keys_of(group);
    const auto weights = scratch_rows<Lanes>(group, lanes.scratch(), met.padded());
    const auto results =
        scratch_rows<Lanes>(group, lanes.scratch() + group.count * met.padded(), layout.d_head);

    const auto queries = shape.finder(group.path + group.position, group.copy, {job.q, qkv_stride}, job.head);
    const auto keys = shape.finder(met.path, group.copy, {job.k, qkv_stride}, layout.key(job.head));
    const auto values = shape.finder(met.path, group.copy, {job.v, qkv_stride}, layout.value(job.head));
    shape.prefetch_next_head(lanes, keys, met.count);
    shape.prefetch_next_head(lanes, values, met.count);
    lanes.dots(shape.heads_of(lanes, group, queries), layout.d_head, met.count, keys, weights);
    for (int token = 0; token < group.count; ++token) {
      shape.to_scores(lanes, met, token, weights[token]);
      softmax(lanes, weights[token], met.padded(), weights[token]);
    }
    lanes.weigh(weights, layout.d_head, met.count, values, results);
    for (int token = 0; token < group.count; ++token) store(lanes, job, group.row(token), results[token]);
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void store(const Lanes& lanes, const Job& job, int row, const float* result) const {
    const int width = shape.layout.d_head;
    if (const Rows& other = z ? z : base_z) lanes.prefetch(other[row] + (job.head + 1) * width, width);
    if (z) lanes.each(width, [=, copy = z[row] + job.head * width](int i) { copy[i] = result[i]; });
    if (!base_z) return out.shifted(job.out).store(lanes, row, width, [=](int i) { return result[i]; });
    const float keep = job.keep != nullptr ? job.keep[row] : 1;
    out.shifted(job.out).store(lanes, row, width, [=, base = base_z[row] + job.head * width](int i) {
      return keep * (result[i] - base[i]);
    });
  }
};

}  // namespace circuitsweep::kernels
