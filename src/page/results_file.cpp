#include "page/results_file.h"

#include <cmath>
#include <stdexcept>

#include "results/folder.h"
#include "tables/arrays.h"

namespace circuitsweep::page {
namespace {

template <class Read>
std::invoke_result_t<Read, Hdf5File&> from_results(const Run& run, const Read& read) {
  const std::filesystem::path path = run.folder / output::kArrays;
  if (!std::filesystem::exists(path)) return std::invoke_result_t<Read, Hdf5File&>();
  return reading(path, [&] {
    const Hdf5File file(path, Hdf5File::Mode::Read);
    if (file.shape("cells/raw").at(0) != run.rows<SweepRow>().size())
      throw std::runtime_error("it has other cells than sweep.csv");
    return read(file);
  });
}

// The cells of results.h5 are in the order of sweep.csv.
std::size_t place_of(const Row& summary, const SweepRow& cell) {
  return &cell - summary.run->rows<SweepRow>().data();
}

}  // namespace

void with_results(const Run& run, const std::function<void(const Hdf5File&)>& read) {
  from_results(run, read);
}

std::vector<const SweepRow*> cells_of(const Row& summary) {
  std::vector<const SweepRow*> cells;
  for (const SweepRow& cell : summary.run->rows<SweepRow>()) {
    const bool same = cell.size == summary.size && cell.intervention == summary.intervention &&
                      cell.metric == summary.metric && static_cast<const SeriesLabels&>(cell) == summary;
    if (same && !std::isnan(cell.raw)) cells.push_back(&cell);
  }
  return cells;
}

std::optional<StoredCircuit> read_circuit(const Row& summary, const SweepRow& cell) {
  const Graph& graph = summary.graph();
  if (cell.ranking && !(cell.count >= 0)) return std::nullopt;
  return from_results(*summary.run, [&](const Hdf5File& file) -> std::optional<StoredCircuit> {
    auto [circuit, scores] = read_cell_circuit(file, place_of(summary, cell), cell, graph);
    return StoredCircuit{std::move(circuit), std::move(scores).value_or(Scores{graph}),
                         summary.run->trained_methods.contains(summary.circuit)};
  });
}

ExampleValues read_examples(const Row& summary) {
  return from_results(*summary.run, [&](const Hdf5File& file) {
    ExampleValues values;
    for (const SweepRow* cell : cells_of(summary)) {
      const std::size_t anchors =
          file.read_row<std::int64_t>("cells/baseline", place_of(summary, *cell)).at(0);
      const auto rows = file.read_row<std::int64_t>("baselines/row", anchors);
      const auto raw = file.read_row<double>("cells/raw", place_of(summary, *cell));
      const auto empty = file.read_row<double>("baselines/empty", anchors);
      const auto full = file.read_row<double>("baselines/full", anchors);
      for (std::size_t i = 0; i < rows.size() && rows[i] >= 0; ++i) {
        values.rows.push_back(rows[i]);
        values.raw.push_back(raw.at(i));
        values.empty.push_back(empty.at(i));
        values.full.push_back(full.at(i));
      }
    }
    return values;
  });
}

}  // namespace circuitsweep::page
