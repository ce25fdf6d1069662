#pragma once

// The kernels of a masked pass (engine/masked_pass.h), which keeps one matrix of vectors for each row.

#include <cmath>
#include <cstdint>

#include "kernels/portable/norm.h"
#include "kernels/portable/rows.h"

namespace circuitsweep::kernels {

// Sets the start of each row to 0. A masked pass clears too much memory to leave that to one thread.
struct Clear {
  int width = 0;
  Rows out;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    lanes.fill(width, out[row], [](int) { return 0.F; });
  }
};

// Some of the inputs of a masked pass. Job j is the vector j · width floats into a row of `values`.
struct MaskedInputs {
  NormShape norm;
  Rows values;
  const RowSet* rows = nullptr;  // by job: where the input is needed

  CIRCUITSWEEP_KERNEL float* at(int row, int job) const { return values[row] + job * norm.width; }
};

// Adds the base run's stream to each sum of differences, in place, and normalises the result into `out`.
struct NormaliseInputs {
  MaskedInputs inputs;
  Rows base;
  Operand out;
  std::int64_t out_job_stride = 0;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int job) const {
    if (!inputs.rows[job].contains(row)) return;
    const int width = inputs.norm.width;
    float* x = inputs.at(row, job);
    lanes.fill(width, x, [=, stream = base[row]](int i) { return x[i] + stream[i]; });
    const Moments m = moments(lanes, inputs.norm, x);
    out.shifted(job * out_job_stride).store(lanes, row, width, [=](int i) {
      return (x[i] - m.mean) * m.scale;
    });
  }
};

// Replaces each input by the gradient at it, which is 0 where the input is not needed.
struct InputsBackward {
  MaskedInputs inputs;
  Rows gradient;  // at the normalised input
  std::int64_t gradient_job_stride = 0;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int job) const {
    float* x = inputs.at(row, job);
    if (!inputs.rows[job].contains(row)) return lanes.fill(inputs.norm.width, x, [](int) { return 0.F; });
    const auto at_output = [g = gradient[row] + job * gradient_job_stride](int i) { return g[i]; };
    lanes.fill(inputs.norm.width, x, through_norm(lanes, inputs.norm, x, at_output));
  }
};

// The heads of one layer behind a post-attention norm. Let u₀ be the heads' sum in the base run, u₁ … their
// differences, and m a later input's mask, with m₀ = 1. That input gains
//
//   w ∘ (s Σ m_j u_j - s₀ u₀),   where   s = 1 / sqrt(|Σ m_j u_j|² / width + eps)
//
// and s₀ is s of u₀ alone. This is a sum of the vectors w ∘ u_j, with the weights s - s₀ and s m_j. The
// scales follow from the products u_i · u_j, so no input needs a sum of its own.
struct NormedHeads {
  NormShape norm;
  const float* weight = nullptr;  // w
  int count = 0;                  // of the vectors u
  int readers = 0;                // the later inputs
  Rows outputs;                   // by row: u, as [count, width]
  Rows products;                  // by row: u_i · u_j, as [count, count]
  Rows mask;                      // m, as [count, readers]

  struct Scale {
    float value;   // s
    float change;  // s - s₀
  };

  // The product of u_i with a reader's Σ m_j u_j, over the j from `first` on.
  CIRCUITSWEEP_KERNEL float overlap(int row, int reader, int i, int first = 0) const {
    float sum = 0;
    for (int j = first; j < count; ++j) sum += mask[j][reader] * products[row][i * count + j];
    return sum;
  }

  CIRCUITSWEEP_KERNEL Scale scale(int row, int reader) const {
    const auto width = static_cast<float>(norm.width);
    float growth = overlap(row, reader, 0, 1);  // of the sum's square
    for (int i = 1; i < count; ++i) growth += mask[i][reader] * overlap(row, reader, i);
    const float before = 1 / sqrtf(products[row][0] / width + norm.eps);
    const float after = 1 / sqrtf(fmaxf(products[row][0] + growth, 0) / width + norm.eps);
    const float both = before * after;
    return {after, -growth / width * both * (both / (before + after))};
  }
};

// Writes the products, the vectors w ∘ u_j and each reader's weights of them.
struct WeighHeads {
  NormedHeads heads;
  Rows deltas;     // by row: w ∘ u, as [count, width]
  Rows by_reader;  // by row: the weights, as [readers, count]
  std::int64_t reader_stride = 0;
  Rows by_head;  // by row: the same as [count, readers], with the stride of heads.mask

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const int width = heads.norm.width;
    for (int i = 0; i < heads.count; ++i) {
      const float* u = heads.outputs[row] + i * width;
      lanes.fill(width, deltas[row] + i * width, [=, w = heads.weight](int k) { return u[k] * w[k]; });
      for (int j = 0; j <= i; ++j) {
        const float product =
            lanes.sum(width, [=, v = heads.outputs[row] + j * width](int k) { return u[k] * v[k]; });
        heads.products[row][i * heads.count + j] = product;
        heads.products[row][j * heads.count + i] = product;
      }
    }
    lanes.each(heads.readers, [*this, row](int reader) {
      const NormedHeads::Scale scale = heads.scale(row, reader);
      for (int j = 0; j < heads.count; ++j) {
        const float weight = j == 0 ? scale.change : scale.value * heads.mask[j][reader];
        by_reader[row][reader * reader_stride + j] = weight;
        by_head[row][j * heads.mask.stride + reader] = weight;
      }
    });
  }
};

// With g the gradient at a reader, the gradient at its Σ m_j u_j is  s w ∘ g - radial Σ m_j u_j,  where
// radial = s³ Σ m_j (w ∘ u_j · g) / width. The pass's matrix products leave out the radial term, and this
// kernel adds it. Scratch: readers + count².
struct WeighHeadsBackward {
  NormedHeads heads;
  Rows d_deltas;  // by row: the gradient at w ∘ u, replaced by that at u
  Rows d_mask;    // by row: w ∘ u_j · g with the stride of heads.mask, replaced by the gradient at m

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const int width = heads.norm.width;
    const int count = heads.count;
    float* radial = lanes.scratch();
    float* mixing = radial + heads.readers;
    lanes.each(heads.readers, [*this, row, radial](int reader) {
      const Rows dots{d_mask[row] + reader, heads.mask.stride};
      const float s = heads.scale(row, reader).value;
      float along = 0;
      for (int j = 0; j < heads.count; ++j) along += heads.mask[j][reader] * *dots[j];
      radial[reader] = s * s * s * along / static_cast<float>(heads.norm.width);
      for (int j = 1; j < heads.count; ++j)
        *dots[j] = s * *dots[j] - radial[reader] * heads.overlap(row, reader, j);
    });
    lanes.each(count * count, [=, mask = heads.mask, readers = heads.readers](int entry) {
      float sum = 0;
      for (int reader = 0; reader < readers; ++reader)
        sum -= mask[entry / count][reader] * mask[entry % count][reader] * radial[reader];
      mixing[entry] = sum;
    });
    for (int i = 1; i < count; ++i) {
      float* g = d_deltas[row] + i * width;
      lanes.fill(width, g, [=, w = heads.weight](int k) { return g[k] * w[k]; });
      const auto term = [=, u = heads.outputs[row]](int j) {
        return j == count ? WeightedRow{g, 1} : WeightedRow{u + j * width, mixing[i * count + j]};
      };
      lanes.combine(width, count + 1, term, g);
    }
  }
};

}  // namespace circuitsweep::kernels
