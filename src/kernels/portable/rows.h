#pragma once

// What kernels are written in. A kernel is a struct of plain views with
//
//   template <class Lanes> void operator()(const Lanes& lanes, int row, int job) const;
//
// which a back end calls for every row and job of a grid. `lanes` is one CPU thread's SIMD lanes or one
// group of GPU threads, so each kernel is written once. It offers:
//
//   each(n, f)                      f(i) for every i < n, in any order
//   fill(n, out, f)                 out[i] = f(i) for every i < n; of `out`, f(i) may read only out[i]
//   sum(n, f), max(n, f)            reductions of f(i), in an order that depends on n alone
//   combine(n, count, term, out)    out[i] = Σ_j term(j).weight × term(j).row[i]
//   dots(x, n, count, row, out)     out[t][j] = x[t] · row(j), for a RowGroup x; out's padding is finite
//   weigh(w, n, count, row, out)    out[t][i] = Σ_j w[t][j] × row(j)[i], for a RowGroup w
//   prefetch(x, n)                  a hint that x[0 .. n) is wanted soon; it may lie outside any buffer
//   scratch()                       Grid::scratch · Lanes::kTogether floats, private to this call
//
// In dots and weigh, if n is a multiple of 4, then x and each row(j) start at a multiple of 16 bytes.

#include <compare>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define CIRCUITSWEEP_KERNEL __host__ __device__ __forceinline__
#else
#define CIRCUITSWEEP_KERNEL inline
#endif

namespace circuitsweep::kernels {

template <class To, class From>
CIRCUITSWEEP_KERNEL To bits_as(From from) {
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

CIRCUITSWEEP_KERNEL int least(int a, int b) { return a < b ? a : b; }

// Rounds to the nearest even bfloat16. A NaN is replaced, since rounding could carry into its sign.
CIRCUITSWEEP_KERNEL std::uint16_t to_bfloat16(float value) {
  const auto bits = bits_as<std::uint32_t>(value);
  const std::uint32_t rounded = bits + 0x7fffU + ((bits >> 16) & 1U);
  return static_cast<std::uint16_t>(((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc00000U : rounded) >> 16);
}

// The rows [first, first + count) of a matrix.
struct RowSet {
  std::int32_t first = 0;
  std::int32_t count = 0;

  CIRCUITSWEEP_KERNEL std::int32_t end() const { return first + count; }
  CIRCUITSWEEP_KERNEL bool contains(int row) const { return row >= first && row < end(); }
  auto operator<=>(const RowSet&) const = default;
};

// Float32 rows, possibly read through a table of row numbers.
struct Rows {
  float* data = nullptr;
  std::int64_t stride = 0;
  const std::int32_t* index = nullptr;

  CIRCUITSWEEP_KERNEL explicit operator bool() const { return data != nullptr; }
  CIRCUITSWEEP_KERNEL float* operator[](std::int64_t row) const {
    return data + (index != nullptr ? index[row] : row) * stride;
  }
};

// Rows that a matrix product reads, in float32 or bfloat16.
struct Operand {
  void* data = nullptr;
  std::int64_t stride = 0;
  bool bfloat16 = false;

  CIRCUITSWEEP_KERNEL explicit operator bool() const { return data != nullptr; }
  CIRCUITSWEEP_KERNEL Operand shifted(std::int64_t elements) const {
    return {static_cast<char*>(data) + elements * (bfloat16 ? 2 : 4), stride, bfloat16};
  }

  template <class Lanes, class Value>
  CIRCUITSWEEP_KERNEL void store(const Lanes& lanes, std::int64_t row, int width, Value value) const {
    if (bfloat16) {
      std::uint16_t* out = static_cast<std::uint16_t*>(data) + row * stride;
      lanes.fill(width, out, [=](int i) { return to_bfloat16(value(i)); });
    } else {
      lanes.fill(width, static_cast<float*>(data) + row * stride, value);
    }
  }
};

struct WeightedRow {
  const float* row;
  float weight;
};

inline constexpr int kPadding = 16;  // floats: a whole number of any back end's vectors
CIRCUITSWEEP_KERNEL int with_padding(int count) { return (count + kPadding - 1) / kPadding * kPadding; }

// Up to kMost rows that are multiplied by the same other rows, which then need reading only once. The
// entries from `count` on repeat the last row.
template <int kMost>
struct RowGroup {
  float* rows[kMost];  // NOLINT(modernize-avoid-c-arrays): std::array is not for device code
  int count;

  CIRCUITSWEEP_KERNEL float* operator[](int index) const { return rows[kMost == 1 ? 0 : index]; }
};

template <class Lanes, class Row>
CIRCUITSWEEP_KERNEL RowGroup<Lanes::kTogether> row_group(int count, Row row) {
  RowGroup<Lanes::kTogether> chosen{{}, count};
  for (int index = 0; index < Lanes::kTogether; ++index) chosen.rows[index] = row(least(index, count - 1));
  return chosen;
}

// A kernel is called once for each row and job.
struct Grid {
  std::int64_t rows = 0;
  std::int64_t jobs = 1;
  std::int64_t scratch = 0;  // floats
  std::int64_t width = 0;    // of a row, if not d_model; a GPU gives a wider row more threads
};

}  // namespace circuitsweep::kernels
