#pragma once

// Work on some columns of a matrix: a few of an MLP's neurons, or the slice that a map patches.

#include <cstdint>

#include "kernels/portable/rows.h"

namespace circuitsweep::kernels {

// out[row][i] = in[rows[row]][columns[i]], for matrices of one type. Exactly one of the two lists is given.
struct Gather {
  int width = 0;
  Operand in;
  const std::int32_t* rows = nullptr;
  const std::int32_t* columns = nullptr;
  Operand out;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    if (in.bfloat16) return gather<std::uint16_t>(lanes, row);
    gather<float>(lanes, row);
  }

  template <class Element, class Lanes>
  CIRCUITSWEEP_KERNEL void gather(const Lanes& lanes, int row) const {
    const Element* from =
        static_cast<const Element*>(in.data) + (rows != nullptr ? rows[row] : row) * in.stride;
    Element* to = static_cast<Element*>(out.data) + row * out.stride;
    if (rows != nullptr) return lanes.fill(width, to, [=](int i) { return from[i]; });
    lanes.fill(width, to, [=, chosen = columns](int i) { return from[chosen[i]]; });
  }
};

// out = a ⊙ b, element by element. `out` may be `a`.
struct MultiplyElements {
  int width = 0;
  Rows a;
  Rows b;
  Operand out;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    out.store(lanes, row, width, [x = a[row], y = b[row]](int i) { return x[i] * y[i]; });
  }
};

// Gives each row its values in the base run, except in some columns, which get those of the changed run.
// Given the two runs' streams before a sublayer, the columns take only what that sublayer adds.
struct PatchColumns {
  struct Columns {
    std::int32_t first = 0;
    std::int32_t end = 0;
  };
  int width = 0;
  const Columns* patched = nullptr;  // by row
  Rows changed;
  Rows base;
  Rows changed_before = {};
  Rows base_before = {};
  Operand out;

  template <class Lanes>
  CIRCUITSWEEP_KERNEL void operator()(const Lanes& lanes, int row, int /*job*/) const {
    const auto store = [&](int first, int end, auto value) {
      out.shifted(first).store(lanes, row, end - first, [=](int i) { return value(first + i); });
    };
    const Columns columns = patched[row];
    const auto unchanged = [x = base[row]](int i) { return x[i]; };
    const auto whole = [x = changed[row]](int i) { return x[i]; };
    store(0, columns.first, unchanged);
    store(columns.end, width, unchanged);
    if (!changed_before) return store(columns.first, columns.end, whole);
    store(columns.first, columns.end, [=, from = changed_before[row], to = base_before[row]](int i) {
      return (whole(i) - from[i]) + to[i];
    });
  }
};

}  // namespace circuitsweep::kernels
