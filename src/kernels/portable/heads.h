#pragma once

// Between the q, k and v projections and attention: the bias, the q and k norms and the rotation.

#include <cstdint>

#include "kernels/portable/norm.h"
#include "kernels/portable/rows.h"

namespace circuitsweep::kernels {

// A layer's projections lie side by side, d_head wide: the query heads, the key heads, the value heads.
struct HeadLayout {
  int heads = 0;
  int kv_heads = 0;
  int d_head = 0;

  CIRCUITSWEEP_KERNEL int columns() const { return heads + 2 * kv_heads; }
  CIRCUITSWEEP_KERNEL int key(int head) const { return heads + head / (heads / kv_heads); }
  CIRCUITSWEEP_KERNEL int value(int head) const { return key(head) + kv_heads; }
  // The column that a query head reads at port 0 (q), 1 (k) or 2 (v).
  CIRCUITSWEEP_KERNEL int column(int port, int head) const {
    if (port == 0) return head;
    return port == 1 ? key(head) : value(head);
  }
};

// What a layer does to its projections before attention reads them.
struct HeadSettings {
  HeadLayout layout;
  const float* bias = nullptr;     // [columns · d_head]
  const float* qk_norm = nullptr;  // [2, d_head], or null
  float eps = 0;
  int planes = 0;                 // the number of rotary planes
  Rows rotation;                  // by token: `planes` cosines, then as many sines
  int copies = 1;                 // consecutive rows that belong to one token
  bool constant_divisor = false;  // of the q and k norms, in backward()

  CIRCUITSWEEP_KERNEL bool is_value(int column) const { return column >= layout.heads + layout.kv_heads; }
  CIRCUITSWEEP_KERNEL const float* norm_weight(int column) const {
    return qk_norm + (column < layout.heads ? 0 : layout.d_head);
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void add_bias(const Lanes& lanes, int column, const float* in, float* out) const {
    lanes.fill(layout.d_head, out, [=, b = bias + column * layout.d_head](int i) { return in[i] + b[i]; });
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void rotate(const Lanes& lanes, int row, float* x, float direction) const {
    if (planes == 0) return;
    lanes.each(planes, [=, half = planes, turn = rotation[row / copies]](int i) {
      const float first = x[i];
      const float second = x[half + i];
      const float sine = direction * turn[half + i];
      x[i] = first * turn[i] - second * sine;
      x[half + i] = second * turn[i] + first * sine;
    });
  }

  // Replaces the gradient `g` at PrepareHeads' output by that at its input `y`. Scratch: d_head.
  template <class Lanes>
  CIRCUITSWEEP_KERNEL void backward(const Lanes& lanes, int row, int column, const float* y, float* g) const {
    if (is_value(column)) return;
    rotate(lanes, row, g, -1);
    if (qk_norm == nullptr) return;
    add_bias(lanes, column, y, lanes.scratch());
    const auto weighted = [=, w = norm_weight(column)](int i) { return g[i] * w[i]; };
    const NormShape norm{.width = layout.d_head, .eps = eps, .constant_divisor = constant_divisor};
    const auto passed = through_norm(lanes, norm, lanes.scratch(), weighted);
    lanes.each(layout.d_head, [=](int i) { g[i] = passed(i); });
  }
};

// Adds the bias, and normalises and rotates q and k.
// Job j reads and writes the head that starts j · job_stride further on. `out` may be `in`.
struct PrepareHeads {
  static constexpr bool kHeadSized = true;

  struct Job {
    std::int32_t column;
    RowSet rows;
  };
  HeadSettings settings;
  Rows in;
  Rows out;
  std::int64_t job_stride = 0;
  const Job* jobs = nullptr;  // null: job j is column j, on every row

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int job) const {
    if (jobs != nullptr && !jobs[job].rows.contains(row)) return;
    const int column = jobs != nullptr ? jobs[job].column : job;
    const int width = settings.layout.d_head;
    float* x = out[row] + job * job_stride;
    settings.add_bias(lanes, column, in[row] + job * job_stride, x);
    if (settings.is_value(column)) return;
    if (settings.qk_norm != nullptr) {
      const float scale = moments(lanes, {.width = width, .eps = settings.eps}, x).scale;
      lanes.each(width, [=, w = settings.norm_weight(column)](int i) { x[i] *= scale * w[i]; });
    }
    settings.rotate(lanes, row, x, 1);
  }
};

// Recovers PrepareHeads' input from its output, in a model without q and k norms. A job is a column.
struct UnprepareHeads {
  static constexpr bool kHeadSized = true;

  HeadSettings settings;
  Rows in;
  Rows out;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int column) const {
    const int width = settings.layout.d_head;
    float* x = out[row] + column * width;
    lanes.each(width, [=, prepared = in[row] + column * width](int i) { x[i] = prepared[i]; });
    if (!settings.is_value(column)) settings.rotate(lanes, row, x, -1);
    lanes.each(width, [=, b = settings.bias + column * width](int i) { x[i] -= b[i]; });
  }
};

// The gradient through PrepareHeads, for one column (a job) and each query head that reads it.
// Scratch: d_head.
struct PrepareHeadsBackward {
  static constexpr bool kHeadSized = true;

  HeadSettings settings;
  Rows projected;       // [rows, columns · d_head]: PrepareHeads' input
  Rows gradient;        // [rows, 3 · heads · d_head], by destination; replaced by the gradient at `projected`
  Rows radial_weights;  // [rows, 3 · heads]: gradient · projected, for NormTerms
  Operand by_column;    // [rows, columns · d_head]: summed over the query heads

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int column) const {
    const int heads = settings.layout.heads;
    const int width = settings.layout.d_head;
    const int readers = column < heads ? 1 : heads / settings.layout.kv_heads;
    const int first = column < heads ? column : heads + (column - heads) * readers;
    const float* y = projected[row] + column * width;
    float* scratch = lanes.scratch();
    for (int destination = first; destination < first + readers; ++destination) {
      float* g = gradient[row] + destination * width;
      settings.backward(lanes, row, column, y, g);
      radial_weights[row][destination] = lanes.sum(width, [=](int i) { return g[i] * y[i]; });
    }
    const auto reader = [=, g = gradient[row] + first * width](int j) {
      return WeightedRow{g + j * width, 1};
    };
    lanes.combine(width, readers, reader, scratch);
    by_column.shifted(column * width).store(lanes, row, width, [=](int i) { return scratch[i]; });
  }
};

// The gradient through PrepareHeads, for jobs that each have a projection of their own. Scratch: d_head.
struct ProjectionsBackward {
  static constexpr bool kHeadSized = true;

  HeadSettings settings;
  Rows projected;  // PrepareHeads' input
  Rows gradient;   // at its output; overwritten
  std::int64_t job_stride = 0;
  const PrepareHeads::Job* jobs = nullptr;
  Operand out;
  std::int64_t out_job_stride = 0;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int job) const {
    if (!jobs[job].rows.contains(row)) return;
    float* g = gradient[row] + job * job_stride;
    settings.backward(lanes, row, jobs[job].column, projected[row] + job * job_stride, g);
    out.shifted(job * out_job_stride).store(lanes, row, settings.layout.d_head, [=](int i) { return g[i]; });
  }
};

}  // namespace circuitsweep::kernels
