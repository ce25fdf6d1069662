#include "page/results_file.h"

#include <cmath>
#include <stdexcept>

#include "circuit/select.h"
#include "results/folder.h"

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

std::vector<double> read_scores(const Hdf5File& file, const std::string& group, const std::string& name,
                                std::size_t count) {
  if (!file.contains(group) || !file.contains(group + '/' + name)) return {};
  std::vector<double> scores(count);
  file.read<double>(group + '/' + name, scores);
  return scores;
}

Circuit read_file_circuit(const Hdf5File& file, const std::string& name, const Graph& graph, Level level) {
  std::vector<std::int64_t> members(file.shape(name).at(0));
  file.read<std::int64_t>(name, members);
  std::vector<bool> held(level == Level::Node ? graph.sources() : graph.entries());
  for (const std::int64_t member : members) held.at(member) = true;
  return level == Level::Node ? Circuit::of_nodes(graph, std::move(held))
                              : Circuit::of_edges(graph, std::move(held));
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
  return from_results(*summary.run, [&](const Hdf5File& file) -> std::optional<StoredCircuit> {
    Scores scores{graph};
    if (const std::string name = file.read_text("cells/fixed", place_of(summary, cell)); !name.empty())
      return StoredCircuit{read_file_circuit(file, "fixed/" + name, graph, cell.level), scores};
    const std::string name = file.read_text("cells/scores", place_of(summary, cell));
    if (name.empty() || !cell.ranking || !(cell.count >= 0)) return std::nullopt;
    scores.edges = read_scores(file, "scores", name, graph.entries());
    scores.nodes = read_scores(file, "node_scores", name, graph.sources());
    Circuit circuit = top(rank(scores, cell.level, *cell.ranking), static_cast<std::size_t>(cell.count));
    return StoredCircuit{std::move(circuit), std::move(scores)};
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
