#include "page/stored.h"

#include <algorithm>
#include <format>
#include <stdexcept>

#include "circuit/select.h"
#include "circuitsweep/error.h"
#include "store/hdf5.h"

namespace circuitsweep::page {
namespace {

template <class Read>
auto from_results(const Run& run, const Read& read) -> decltype(read(std::declval<Hdf5File&>())) {
  const std::filesystem::path path = run.folder / "results.h5";
  if (!std::filesystem::exists(path)) return {};
  try {
    const Hdf5File file(path, Hdf5File::Mode::Read);
    if (file.shape("cells/raw").at(0) != run.sweep.size())
      throw std::runtime_error("it has other cells than sweep.csv");
    return read(file);
  } catch (const std::exception& error) {
    throw InputError(std::format("{}: {}", path.string(), error.what()));
  }
}

std::size_t place_of(const Row& cell) { return &cell - cell.run->sweep.data(); }

std::vector<double> read_scores(const Hdf5File& file, const std::string& group, const std::string& name,
                                std::size_t count) {
  if (!file.contains(group) || !file.contains(group + '/' + name)) return {};
  std::vector<double> scores(count);
  file.read<double>(group + '/' + name, scores);
  return scores;
}

Circuit fixed_circuit(const Hdf5File& file, const std::string& name, const Graph& graph, Level level) {
  std::vector<std::int64_t> members(file.shape(name).at(0));
  file.read<std::int64_t>(name, members);
  std::vector<bool> held(level == Level::Node ? graph.sources() : graph.entries());
  for (const std::int64_t member : members) held.at(member) = true;
  return level == Level::Node ? Circuit::of_nodes(graph, std::move(held))
                              : Circuit::of_edges(graph, std::move(held));
}

}  // namespace

Rows cells_of(const Row& summary) {
  const Columns labels{"size", "circuit", "intervention", "dataset", "model", "level", "ranking", "metric"};
  Rows cells;
  for (const Row& cell : summary.run->sweep) {
    const bool same =
        std::ranges::all_of(labels, [&](std::string_view label) { return cell[label] == summary[label]; });
    if (same && !cell["raw"].empty()) cells.push_back(&cell);
  }
  return cells;
}

std::optional<StoredCircuit> read_circuit(const Row& cell) {
  const Graph* graph = graph_of(cell);
  if (graph == nullptr) return std::nullopt;
  return from_results(*cell.run, [&](const Hdf5File& file) -> std::optional<StoredCircuit> {
    Scores scores{*graph};
    if (const std::string name = file.read_text("cells/fixed", place_of(cell)); !name.empty())
      return StoredCircuit{fixed_circuit(file, "fixed/" + name, *graph, level_of(cell)), scores};
    const std::string name = file.read_text("cells/scores", place_of(cell));
    const auto* ranking =
        std::ranges::find(kRankings, cell["ranking"], [](const auto& it) { return it.name; });
    if (name.empty() || ranking == kRankings.end() || !(cell.number("count") >= 0)) return std::nullopt;
    scores.edges = read_scores(file, "scores", name, graph->entries());
    scores.nodes = read_scores(file, "node_scores", name, graph->sources());
    Circuit circuit =
        top(rank(scores, level_of(cell), ranking->value), static_cast<std::size_t>(cell.number("count")));
    return StoredCircuit{std::move(circuit), std::move(scores)};
  });
}

ExampleValues read_examples(const Rows& cells) {
  if (cells.empty()) return {};
  return from_results(*cells.front()->run, [&](const Hdf5File& file) {
    ExampleValues values;
    for (const Row* cell : cells) {
      const std::size_t baseline = file.read_row<std::int64_t>("cells/baseline", place_of(*cell)).at(0);
      const auto rows = file.read_row<std::int64_t>("baselines/row", baseline);
      const auto raw = file.read_row<double>("cells/raw", place_of(*cell));
      const auto empty = file.read_row<double>("baselines/empty", baseline);
      const auto full = file.read_row<double>("baselines/full", baseline);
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
