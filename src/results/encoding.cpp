#include "results/encoding.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <ranges>
#include <utility>

namespace circuitsweep {

void PartialSum::add_to(std::span<std::int64_t> table) const {
  if (rows.empty()) return;
  const std::size_t width = values.size() / rows.size();
  for (const auto [index, row] : std::views::enumerate(rows)) {
    const std::span target = table.subspan(row * width, width);
    std::ranges::transform(target, std::span(values).subspan(index * width), target.begin(), std::plus());
  }
}

std::vector<std::int64_t> PartialSum::encode() && {
  values.reserve(values.size() + rows.size());  // or the vector would double
  values.append_range(rows);
  return std::move(values);
}

PartialSum PartialSum::decode(std::vector<std::int64_t> stored, std::size_t width) {
  const std::size_t count = stored.size() / (width + 1);
  std::vector<std::int32_t> rows(std::from_range, std::span(stored).last(count));
  stored.resize(count * width);
  return {.rows = std::move(rows), .values = std::move(stored)};
}

PartialSum encode_examples(std::span<const Measured> columns, std::span<const std::size_t> positions) {
  PartialSum partial{.rows = {std::from_range, positions}};
  for (std::size_t example = 0; example < positions.size(); ++example) {
    for (const Measured& column : columns)
      partial.values.push_back(std::bit_cast<std::int64_t>(column.values[example]));
  }
  return partial;
}

void append_counts(PartialSum& partial, std::span<const Measured> columns, std::size_t examples) {
  partial.rows.append_range(std::views::iota(examples, examples + kCountRows));
  partial.values.append_range(columns | std::views::transform(&Measured::nodes));
  partial.values.append_range(columns | std::views::transform(&Measured::edges));
}

Measured decode_column(std::span<const std::int64_t> table, std::size_t width, std::size_t column) {
  const auto at = [&](std::size_t row) { return table[row * width + column]; };
  const std::size_t examples = table.size() / width - kCountRows;
  Measured measured{.values = std::vector<double>(examples),
                    .nodes = static_cast<std::size_t>(at(examples)),
                    .edges = static_cast<std::size_t>(at(examples + 1))};
  for (std::size_t row = 0; row < examples; ++row) measured.values[row] = std::bit_cast<double>(at(row));
  return measured;
}

}  // namespace circuitsweep
