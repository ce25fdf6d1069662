#pragma once

#include <format>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/text.h"
#include "job/job.h"
#include "job/setting.h"

// The readers of a job's axes, and of the entries of its three lists of named things.
namespace circuitsweep {

// The value that `setting` names in a table such as kMetrics.
template <class Table>
auto read_choice(const Setting& setting, const Table& table) {
  std::array<std::string_view, std::tuple_size_v<Table>> names;
  std::ranges::transform(table, names.begin(), &Table::value_type::name);
  return table[setting.choice(names)].value;
}

// One value or a list of them. Items with the same `identity` would give the same cells twice.
template <class Read, class Identity>
auto read_axis(const Setting& axis, const Read& read, const Identity& identity) {
  std::vector<decltype(read(axis))> values;
  std::set<std::decay_t<decltype(identity(values.front()))>> seen;
  for (const Setting& item : axis.items()) {
    values.push_back(read(item));
    if (!seen.insert(identity(values.back())).second)
      item.fail(std::format("{} is repeated", quote(item.scalar)));
  }
  return values;
}

template <class Table>
auto read_choices(const Setting& axis, const Table& table) {
  return read_axis(
      axis, [&](const Setting& item) { return read_choice(item, table); },
      [&](const auto& value) { return name_in(table, value); });
}

// Reads `levels`, `sizes` and `random_circuits`, in a job or in one of its circuits.
void read_shared_keys(const Setting& map, CircuitEntry& circuit);

// Each entry is a map. A dataset needs the job's models, and a circuit its datasets too.
ModelEntry read_model_entry(const Setting& entry, Precision dtype);
DatasetEntry read_dataset_entry(const Setting& entry, const Job& job);
CircuitEntry read_circuit_entry(const Setting& entry, const Job& job, const CircuitEntry& defaults);

}  // namespace circuitsweep
