#pragma once

// Sums along the residual stream.

#include <cstdint>

#include "kernels/norm.h"
#include "kernels/rows.h"

namespace circuitsweep::kernels {

// out = a_weight · a + b_weight · b: a gather, a conversion or a weighted sum. `out` may be `a`.
struct Blend {
  int width = 0;
  Operand out;
  Rows a;
  Rows b = {};  // optional
  float a_weight = 1;
  float b_weight = 1;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const auto first = [x = a[row], w = a_weight](int i) { return w * x[i]; };
    if (b) {
      out.store(lanes, row, width, [=, y = b[row], w = b_weight](int i) { return first(i) + w * y[i]; });
    } else {
      out.store(lanes, row, width, first);
    }
  }
};

// out = own - fixed. An MLP's output is what the stream gains across it, so it also has the streams before.
struct Difference {
  struct Job {
    std::int32_t column;  // the first that it reads
    std::int32_t rows;
    std::int64_t out;  // where its row 0 goes, in elements
  };
  int width = 0;
  Operand out;
  Rows own;
  Rows fixed;
  Rows own_before = {};
  Rows fixed_before = {};
  const Job* jobs = nullptr;  // null: one, on every row

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int index) const {
    const Job job = jobs != nullptr ? jobs[index] : Job{0, row + 1, 0};
    if (row >= job.rows) return;
    const auto between = [row, column = job.column](const Rows& a, const Rows& b) {
      return [x = a[row] + column, y = b[row] + column](int i) { return x[i] - y[i]; };
    };
    const auto after = between(own, fixed);
    const Operand to = out.shifted(job.out);
    if (!own_before) return to.store(lanes, row, width, after);
    to.store(lanes, row, width,
             [=, before = between(own_before, fixed_before)](int i) { return after(i) - before(i); });
  }
};

// What follows a sublayer's last matrix: its bias and, in some families, a norm.
struct OutputStage {
  NormShape norm;
  const float* bias = nullptr;
  const float* post_norm = nullptr;

  // Leaves the post-norm's input in `product`, and writes finish(i, the sublayer's output) to `out`.
  template <class Lanes, class Finish>
  CIRCUITSWEEP_KERNEL void apply(const Lanes& lanes, float* product, float* out, Finish finish) const {
    if (post_norm == nullptr) {
      lanes.each(norm.width, [=, b = bias](int i) { out[i] = finish(i, product[i] + b[i]); });
      return;
    }
    lanes.each(norm.width, [=, b = bias](int i) { product[i] += b[i]; });
    const float scale = moments(lanes, norm, product).scale;
    lanes.each(norm.width, [=, w = post_norm](int i) { out[i] = finish(i, product[i] * scale * w[i]); });
  }
};

struct AddOutput {
  OutputStage stage;
  Rows product;
  Rows before;
  Rows after;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    stage.apply(lanes, product[row], after[row],
                [x = before[row]](int i, float output) { return x[i] + output; });
  }
};

// An MLP's output less its fixed value, which is what the fixed stream gains across it.
struct OutputDelta {
  struct Job {
    int first_row;  // of `product`
    int rows;
    float* delta;       // [rows, width]
    const float* keep;  // [rows], 0 or 1; null: all 1
  };
  OutputStage stage;
  Rows product;
  Rows fixed_before;
  Rows fixed_after;
  const Job* jobs = nullptr;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int index) const {
    const Job job = jobs[index];
    if (row >= job.rows) return;
    const float keep = job.keep != nullptr ? job.keep[row] : 1;
    stage.apply(lanes, product[job.first_row + row], job.delta + std::int64_t{row} * stage.norm.width,
                [=, before = fixed_before[row], after = fixed_after[row]](int i, float output) {
                  return keep * (output - (after[i] - before[i]));
                });
  }
};

// out[row] = the sum of the rows of `in` that are listed for it.
struct SumListed {
  int width = 0;
  Rows in;
  Rows out;
  const std::int32_t* starts = nullptr;  // [rows + 1], into `members`
  const std::int32_t* members = nullptr;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const auto term = [*this, list = members + starts[row]](int j) { return WeightedRow{in[list[j]], 1}; };
    lanes.combine(width, starts[row + 1] - starts[row], term, out[row]);
  }
};

// total[row] += Σ_step weight · in[row · steps + step]
struct SumSteps {
  int width = 0;
  int steps = 1;
  Rows in;
  Rows total;
  const float* weights = nullptr;  // [rows · steps]; null: all 1

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    for (int from = row * steps; from < (row + 1) * steps; ++from) {
      const float weight = weights != nullptr ? weights[from] : 1;
      lanes.each(width, [=, x = in[from], out = total[row]](int i) { out[i] += weight * x[i]; });
    }
  }
};

// Makes a head's d_model-wide product (a job) an operand, adding any radial terms: see NormTerms.
// `out` may be `linear`. Scratch: width, where there are steps.
struct FinishExpansion {
  int width = 0;
  Rows linear;
  std::int64_t linear_job_stride = 0;
  Operand out;
  std::int64_t out_job_stride = 0;
  int steps = 0;
  Rows radial = {};   // [rows · steps, width]
  Rows weights = {};  // [rows · steps, jobs]

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int job) const {
    const float* x = linear[row] + job * linear_job_stride;
    const Operand to = out.shifted(job * out_job_stride);
    if (steps == 0) return to.store(lanes, row, width, [=](int i) { return x[i]; });
    float* terms = lanes.scratch();
    const auto term = [*this, job, first = row * steps](int j) {
      return WeightedRow{radial[first + j], weights[first + j][job]};
    };
    lanes.combine(width, steps, term, terms);
    to.store(lanes, row, width, [=](int i) { return x[i] + terms[i]; });
  }
};

}  // namespace circuitsweep::kernels
