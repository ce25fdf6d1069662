#pragma once

// A destination's input: its input in the base run, plus the differences that its live edges carry.

#include <cstdint>

#include "kernels/portable/norm.h"
#include "kernels/portable/rows.h"

namespace circuitsweep::kernels {

// [slot][rows, width]: each slot holds one source's output less its output in the base run, or a sum of such
// differences.
struct Deltas {
  float* data = nullptr;
  std::int64_t slot_stride = 0;
  int width = 0;

  CIRCUITSWEEP_KERNEL float* at(int slot, int row) const {
    return data + slot * slot_stride + std::int64_t{row} * width;
  }
};

struct MixTerm {
  static constexpr std::int32_t kUnscaled = -1;
  std::int32_t slot = 0;
  float sign = 1;
  std::int32_t scale = kUnscaled;  // a column of the per-row scales that post-attention norms need
};

// One sum: the terms [first_term, first_term + terms).
struct MixJob {
  std::int32_t first_term = 0;
  std::int32_t terms = 0;
  RowSet rows;
  std::int64_t out = 0;  // where its row 0 goes, in elements
};

// Consecutive terms of one job.
struct MixPiece {
  std::int32_t job = 0;  // within its group
  std::int32_t first_term = 0;
  std::int32_t terms = 0;
  bool continues = false;  // it adds to an earlier piece's sum, and not to the base input
};

// Gathers, sums and normalises destinations' inputs in one pass. A job of the grid is a group of `group_jobs`
// MixJobs, with `group_pieces` pieces in all. The kernel takes a chunk of columns at a time, and neighbouring
// pieces read the same few slots, which therefore stay in the first-level cache.
// Scratch: group_jobs · pitch(width).
struct Mix {
  Deltas deltas;
  Rows scales;
  const MixTerm* terms = nullptr;
  const MixJob* jobs = nullptr;
  const MixPiece* pieces = nullptr;
  int group_jobs = 1;
  int group_pieces = 1;
  const std::int32_t* slots = nullptr;  // the slots that are read at every row, for prefetching
  int slot_count = 0;
  Rows base;  // optional
  bool normalise = false;
  NormShape norm;
  Operand out;

  // The floats from one job's sum to the next. Sums a power of two apart would compete for cache sets.
  CIRCUITSWEEP_KERNEL static int pitch(int width) { return width + 2 * kPadding; }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int index) const {
    const int width = deltas.width;
    const MixJob* group = jobs + index * group_jobs;
    const float* scale = scales[row];
    const float* base_input = base[row];
    if (base_input != nullptr) lanes.prefetch(base_input, width);
    const int chunk = least(width, Lanes::kCachedColumns);
    for (int column = 0; column < width; column += chunk) {
      for (int p = 0, asked = 0; p < group_pieces; ++p) {
        // Each piece prefetches the next chunk of a few slots, so that memory works during the sums.
        for (; asked * group_pieces < (p + 1) * slot_count; ++asked)
          lanes.prefetch(deltas.at(slots[asked], row) + column + chunk, chunk);
        const MixPiece piece = pieces[index * group_pieces + p];
        if (!group[piece.job].rows.contains(row)) continue;
        float* sum = lanes.scratch() + piece.job * pitch(width);
        const float* start = piece.continues ? sum : base_input;
        const auto term = [=, list = terms + piece.first_term, first = deltas.at(0, row) + column,
                           stride = deltas.slot_stride](int t) {
          if (t == piece.terms) return WeightedRow{start + column, 1};
          const MixTerm next = list[t];
          return WeightedRow{first + next.slot * stride,
                             next.scale < 0 ? next.sign : next.sign * scale[next.scale]};
        };
        lanes.combine(least(width - column, chunk), piece.terms + (start != nullptr ? 1 : 0), term,
                      sum + column);
      }
    }
    for (int j = 0; j < group_jobs; ++j) {
      if (group[j].rows.contains(row))
        finish(lanes, row, lanes.scratch() + j * pitch(width), out.shifted(group[j].out));
    }
  }

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void finish(const Lanes& lanes, int row, const float* sum, const Operand& to) const {
    const Moments m = normalise ? moments(lanes, norm, sum) : Moments{0, 1};
    to.store(lanes, row, deltas.width, [=](int i) { return (sum[i] - m.mean) * m.scale; });
  }
};

// A post-attention norm is not linear. If a destination sees the differences δ of a subset of a layer's
// heads, its input changes by  w ∘ (s (F + Σ δ) - s₀ F).  F is the sum of the heads in the base run, w is the
// norm's weight, and s and s₀ are the norm's scales with and without δ. That equals  s Σ w ∘ δ + (s - s₀) w ∘
// F,  which Mix can sum. This kernel writes s and s - s₀ to the columns job.out and job.out + 1 of `scales`.
// Scratch: width.
struct SubsetScales {
  Deltas deltas;
  const MixTerm* terms = nullptr;
  const MixJob* jobs = nullptr;
  Rows base;  // F
  NormShape norm;
  Rows scales;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int index) const {
    const MixJob job = jobs[index];
    if (!job.rows.contains(row)) return;
    float* sum = lanes.scratch();
    const auto term = [*this, row, list = terms + job.first_term](int t) {
      return WeightedRow{deltas.at(list[t].slot, row), 1};
    };
    lanes.combine(norm.width, job.terms, term, sum);
    lanes.fill(norm.width, sum, [=, x = base[row]](int i) { return sum[i] + x[i]; });
    const float scale = moments(lanes, norm, sum).scale;
    const float change = scale - moments(lanes, norm, base[row]).scale;
    scales[row][job.out] = scale;
    scales[row][job.out + 1] = change;
  }
};

// Multiplies slots by a post-attention norm's weight.
struct WeighSlots {
  struct Job {
    std::int32_t slot;
    RowSet rows;
  };
  Deltas deltas;
  const float* weight = nullptr;
  const Job* jobs = nullptr;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int index) const {
    if (!jobs[index].rows.contains(row)) return;
    float* x = deltas.at(jobs[index].slot, row);
    lanes.fill(deltas.width, x, [=, w = weight](int i) { return x[i] * w[i]; });
  }
};

}  // namespace circuitsweep::kernels
