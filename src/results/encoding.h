#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// How results are held as 64-bit whole numbers, which ranks can add up in any order and store exactly.
namespace circuitsweep {

// What one unit adds to a row-major table: some whole rows.
struct PartialSum {
  std::vector<std::int32_t> rows;
  std::vector<std::int64_t> values;  // [rows, width of the table]

  void add_to(std::span<std::int64_t> table) const;

  // The stored form is the values, followed by the rows.
  std::vector<std::int64_t> encode() &&;
  static PartialSum decode(std::vector<std::int64_t> stored, std::size_t width);
};

// One trial under one metric.
struct Measured {
  std::vector<double> values;  // [examples]
  std::size_t nodes = 0;       // of the trial's circuit
  std::size_t edges = 0;       // or its neurons, at that level
};

// A batch's table has a column for each trial and metric. It has a row for each example, which holds the bits
// of doubles, and then two rows for the counts of nodes and edges.
inline constexpr std::size_t kCountRows = 2;

// The rows of some examples, which lie at `positions` in their sample.
PartialSum encode_examples(std::span<const Measured> columns, std::span<const std::size_t> positions);
// Adds the two rows that follow the table's `examples`. Only one of a batch's units may add them.
void append_counts(PartialSum& partial, std::span<const Measured> columns, std::size_t examples);

Measured decode_column(std::span<const std::int64_t> table, std::size_t width, std::size_t column);

}  // namespace circuitsweep
