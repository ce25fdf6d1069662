#pragma once

// Sums along the residual stream.

#include <cstdint>

#include "kernels/portable/norm.h"
#include "kernels/portable/rows.h"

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

// out[row] = scale · matrix[chosen[row]]
struct LookUp {
  int width = 0;
  Operand matrix;
  const std::int32_t* chosen = nullptr;
  float scale = 1;
  Rows out;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const void* start = matrix.shifted(chosen[row] * matrix.stride).data;
    if (matrix.bfloat16) {
      lanes.fill(width, out[row], [x = static_cast<const std::uint16_t*>(start), s = scale](int i) {
        return s * bits_as<float>(std::uint32_t{x[i]} << 16);
      });
    } else {
      lanes.fill(width, out[row],
                 [x = static_cast<const float*>(start), s = scale](int i) { return s * x[i]; });
    }
  }
};

// out = changed - base: a source's output in one run less its output in another. An MLP's output is what the
// stream gains across it, so for an MLP the difference of the streams before it is subtracted too.
struct Difference {
  struct Job {
    std::int32_t column;  // the first column that it reads
    RowSet rows;
    std::int64_t out;  // where its row 0 goes, in elements
  };
  int width = 0;
  Operand out;
  Rows changed;
  Rows base;
  Rows changed_before = {};
  Rows base_before = {};
  const Job* jobs = nullptr;  // null: one job, on every row, from column 0

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int job) const {
    if (jobs != nullptr && !jobs[job].rows.contains(row)) return;
    const auto between = [row, column = jobs != nullptr ? jobs[job].column : 0](const Rows& a,
                                                                                const Rows& b) {
      return [x = a[row] + column, y = b[row] + column](int i) { return x[i] - y[i]; };
    };
    const auto after = between(changed, base);
    const Operand to = jobs != nullptr ? out.shifted(jobs[job].out) : out;
    if (!changed_before) return to.store(lanes, row, width, after);
    to.store(lanes, row, width,
             [=, before = between(changed_before, base_before)](int i) { return after(i) - before(i); });
  }
};

// What follows a sublayer's last matrix: its bias and, in some families, a norm.
struct OutputSettings {
  NormShape norm;
  const float* bias = nullptr;
  const float* post_norm = nullptr;

  // Leaves the post-norm's input in `product`, and writes finish(i, the sublayer's output) to `out`.
  template <class Lanes, class Finish>
  CIRCUITSWEEP_KERNEL void apply(const Lanes& lanes, float* product, float* out, Finish finish) const {
    if (post_norm == nullptr) {
      lanes.fill(norm.width, out, [=, b = bias](int i) { return finish(i, product[i] + b[i]); });
      return;
    }
    lanes.fill(norm.width, product, [=, b = bias](int i) { return product[i] + b[i]; });
    const float scale = moments(lanes, norm, product).scale;
    lanes.fill(norm.width, out, [=, w = post_norm](int i) { return finish(i, product[i] * scale * w[i]); });
  }
};

// after = before + the sublayer's output
struct AddOutput {
  OutputSettings settings;
  Rows product;
  Rows before;
  Rows after;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    settings.apply(lanes, product[row], after[row],
                   [x = before[row]](int i, float output) { return x[i] + output; });
  }
};

// An MLP's output less its output in the base run, which is what that run's stream gains across the MLP.
// The output is rounded as AddOutput rounds it, so an MLP whose input has not changed gives exactly 0. Later
// layers could amplify anything else past the effect of a weak edge.
struct OutputDelta {
  struct Job {
    int product_row;  // the row of `product` that holds the first of `rows`
    RowSet rows;
    float* delta;       // [rows, width]
    const float* keep;  // by row: 1 if the output is live, else 0; null: all 1
  };
  OutputSettings settings;
  Rows product;
  Rows base_before;
  Rows base_after;
  const Job* jobs = nullptr;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int index) const {
    const Job job = jobs[index];
    if (!job.rows.contains(row)) return;
    const float keep = job.keep != nullptr ? job.keep[row] : 1;
    settings.apply(lanes, product[job.product_row + row - job.rows.first],
                   job.delta + std::int64_t{row} * settings.norm.width,
                   [=, before = base_before[row], after = base_after[row]](int i, float output) {
                     return keep * ((before[i] + output) - after[i]);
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
    const auto term = [*this, row](int j) {
      if (j == 0) return WeightedRow{total[row], 1};
      const int from = row * steps + j - 1;
      return WeightedRow{in[from], weights != nullptr ? weights[from] : 1};
    };
    lanes.combine(width, 1 + steps, term, total[row]);
  }
};

// total[row] += Σ_split in[split][row], in float64.
struct SumSplits {
  static constexpr bool kHeadSized = true;

  int width = 0;
  int splits = 1;
  Rows in;
  std::int64_t split_stride = 0;
  double* total = nullptr;
  std::int64_t total_stride = 0;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    double* out = total + row * total_stride;
    for (int split = 0; split < splits; ++split)
      lanes.fill(width, out, [=, x = in[row] + split * split_stride](int i) { return out[i] + x[i]; });
  }
};

// A pass rounds otherwise than the reference runs do, even where nothing has changed, and a sensitive head
// can amplify that past the effect of a weak edge. `idle` is a pass with no knockout. A stream that is nearer
// to it than to the clean run shares its errors, and loses them here. Any other has been rounded afresh.
// A row is a pair, and a job is a knockout.
struct RemoveSharedErrors {
  int width = 0;
  Rows streams;
  std::int64_t job_stride = 0;
  Rows idle;
  Rows clean;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int job) const {
    float* x = streams[row] + job * job_stride;
    const auto distance = [&](const float* y) {
      return lanes.sum(width, [=](int i) { return (x[i] - y[i]) * (x[i] - y[i]); });
    };
    const float to_idle = distance(idle[row]);
    if (to_idle < distance(clean[row]))
      lanes.fill(width, x,
                 [=, from = idle[row], to = clean[row]](int i) { return (x[i] - from[i]) + to[i]; });
  }
};

// out = linear + Σ_step weight · radial, converted to an operand (see NormTerms). A job is one head's matrix.
// `out` may be `linear`. Scratch: width, unless there are no steps.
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
