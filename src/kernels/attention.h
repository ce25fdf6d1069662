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
  std::int32_t first_owned = 0;  // from this position on, the rows are in no earlier prompt
};

// Consecutive tokens of a prompt, which one task takes together so that it reads their keys and values once.
// A masked token has the weight 0, so a NaN also reaches the earlier tokens of its group.
struct TokenGroup {
  const TokenPlace* path;  // the prompt's
  int position;            // of the first
  int count;               // 0: the task's row is in an earlier row's group
  int copy;
  int copies;

  CIRCUITSWEEP_KERNEL int row(int token) const { return path[position + token].own * copies + copy; }
};

// The tokens path[0 .. count) that a group meets. Its token t meets those from first + t to end + t.
struct Met {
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
  int window = 0;  // at least the longest prompt, where attention has none
  const RowPrompt* prompts = nullptr;
  const TokenPlace* places = nullptr;
  int rows = 0;
  int copies = 1;  // independent runs, interleaved: token t of copy c is row t · copies + c
  Rows fixed_qkv;

  // The group that `row` leads. Where only some rows are `wanted`, each is alone.
  template <class Lanes>
  CIRCUITSWEEP_KERNEL TokenGroup group(int row, int wanted) const {
    const RowPrompt prompt = prompts[row / copies];
    int count = row < wanted ? 1 : 0;
    if (wanted == rows) {
      const bool leads = (prompt.position - prompt.first_owned) % Lanes::kTogether == 0;
      count = leads ? least(Lanes::kTogether, prompt.length - prompt.position) : 0;
    }
    return {places + prompt.path, prompt.position, count, row % copies, copies};
  }

  CIRCUITSWEEP_KERNEL Met keys_of(const TokenGroup& queries) const {
    const int seen = least(window, queries.position + 1);
    return {queries.path + queries.position + 1 - seen, seen + queries.count - 1, seen - window, seen};
  }

  CIRCUITSWEEP_KERNEL Met queries_of(const TokenGroup& keys) const {
    const int later = prompts[keys.path[keys.position].own].length - keys.position;
    return {keys.path + keys.position, least(later, window + keys.count - 1), 0, window};
  }

  // j -> one head of the j-th token from `path` on: from `own`, if given and the token is computed.
  CIRCUITSWEEP_KERNEL auto finder(const TokenPlace* path, int copy, const Rows& own, int column) const {
    float* computed = own ? own[copy] : nullptr;
    return [=, own_stride = own.stride * copies, fixed = fixed_qkv.data + column * layout.d_head,
            fixed_stride = fixed_qkv.stride](int j) -> float* {
      const TokenPlace place = path[j];
      return computed != nullptr && place.own >= 0 ? computed + place.own * own_stride
                                                   : fixed + place.fixed * fixed_stride;
    };
  }

  // Tokens lie far apart in memory, and the next job reads the head beside this one. A long prompt's keys
  // are in cache from the group before.
  template <class Lanes, class Find>
  CIRCUITSWEEP_KERNEL void prefetch_next_head(const Lanes& lanes, Find heads, int count) const {
    if (count > 2 * kPadding) return;
    for (int j = 0; j < count; ++j) lanes.prefetch(heads(j) + layout.d_head, layout.d_head);
  }

  template <class Lanes, class Find>
  CIRCUITSWEEP_KERNEL auto heads_of(const Lanes& lanes, const TokenGroup& group, Find heads) const {
    prefetch_next_head(lanes, heads, group.count);
    return several<Lanes>(group.count, heads);
  }

  // Scales and caps the products of a group's token, and gives -∞ to the tokens that it does not meet.
  template <class Lanes>
  CIRCUITSWEEP_KERNEL void to_scores(const Lanes& lanes, const Met& met, int token, float* x) const {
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
  return several<Lanes>(group.count, [=](int token) { return first + token * width; });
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

  static int scratch(const HeadLayout& layout, int longest) { return layout.d_head + with_padding(longest); }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int index) const {
    const Job job = jobs[index];
    const TokenGroup group = shape.group<Lanes>(row, job.rows);
    if (group.count == 0) return;
    const HeadLayout layout = shape.layout;
    const Met met = shape.keys_of(group);
    const auto weights = scratch_rows<Lanes>(group, lanes.scratch(), met.padded());
    const auto results =
        scratch_rows<Lanes>(group, lanes.scratch() + group.count * met.padded(), layout.d_head);

    const auto queries = shape.finder(group.path + group.position, group.copy, {job.q, own_stride}, job.head);
    const auto keys = shape.finder(met.path, group.copy, {job.k, own_stride}, layout.key(job.head));
    const auto values = shape.finder(met.path, group.copy, {job.v, own_stride}, layout.value(job.head));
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
    if (const Rows& other = z ? z : fixed_z) lanes.prefetch(other[row] + (job.head + 1) * width, width);
    if (z) lanes.each(width, [=, copy = z[row] + job.head * width](int i) { copy[i] = result[i]; });
    if (!fixed_z) return out.shifted(job.out).store(lanes, row, width, [=](int i) { return result[i]; });
    const float keep = job.keep != nullptr ? job.keep[row] : 1;
    out.shifted(job.out).store(lanes, row, width, [=, fixed = fixed_z[row] + job.head * width](int i) {
      return keep * (result[i] - fixed[i]);
    });
  }
};

}  // namespace circuitsweep::kernels
