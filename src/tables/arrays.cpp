#include "tables/arrays.h"

#include <algorithm>
#include <cctype>
#include <format>
#include <map>
#include <ranges>

#include "base/files.h"
#include "base/hash.h"
#include "circuit/variants.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kBufferedValues = 1 << 18;
using ScoreNames = std::map<Index<ScoreSource>, std::string>;

// A name for a file or an HDF5 dataset, without any character that could lead out of its folder or group. It
// ends in a hash of the labels, which keeps apart names that would otherwise be equal. The size is for a
// method that has other scores at each.
std::string safe_name(const CellLabels& labels, bool with_size = false) {
  constexpr std::size_t kLongestPart = 40;
  std::string name;
  Hasher hasher;
  Fields parts{labels.model, labels.dataset, labels.circuit, "seed" + field_text(labels.seed)};
  if (with_size) parts.insert(parts.end() - 1, labels.size);
  for (const std::string& part : parts) {
    hasher.add(part);
    for (const unsigned char byte : part.substr(0, kLongestPart)) {
      name += std::isalnum(byte) != 0 ? static_cast<char>(byte) : name.empty() ? '_' : '-';
    }
    name += '_';
  }
  return name + hasher.add(field_text(labels.level)).hex().substr(0, 8);
}

// Names each source of scores, except random scores, after the first cell that uses it. Discovered scores
// take the model and the dataset on which they were found.
ScoreNames score_names(const Plan& plan, const Results& results) {
  ScoreNames names;
  for (const Cell& cell : plan.circuit_cells()) {
    const auto source = plan.scores_of(cell);
    if (!source || names.contains(*source) || !results.has_scores(*source)) continue;
    const ScoreSource& scores = plan.scores[*source];
    CellLabels labels = labels_of(plan, cell);
    if (const auto rows = scores.rows()) {
      const Site found_on = plan.samples[*rows].site;
      labels.model = plan.job().models[found_on.model].name;
      labels.dataset = plan.job().datasets[found_on.dataset].name;
    }
    if (!std::holds_alternative<RandomScores>(scores.origin))
      names[*source] =
          safe_name(labels, traits(plan.entry_of(plan.series[cell.series]).method).trains_each_size);
  }
  return names;
}

// Writes a dataset of shape [rows, width]. Its rows come from row(index), and short rows are padded.
template <class T, class Row>
void write_matrix(Hdf5File& file, const std::string& name, const Hdf5File::Shape& shape, T padding, Row row) {
  file.create<T>(name, shape);
  std::vector<T> buffer;
  for (std::size_t index = 0, first = 0; index < shape[0]; ++index) {
    buffer.append_range(row(index));
    buffer.resize((index + 1 - first) * shape[1], padding);
    if (buffer.size() < kBufferedValues && index + 1 < shape[0]) continue;
    file.write_rows<T>(name, first, buffer);
    buffer.clear();
    first = index + 1;
  }
}

std::vector<double> stored_values(Results& results, Index<Trial> trial, int metric) {
  return results.has_trial(trial) ? results.measured(trial, metric).values : std::vector<double>();
}

std::vector<double> raw_values(Results& results, const Scorer& scorer, const Cell& cell) {
  return scorer.is_measured(cell) ? stored_values(results, *cell.raw, cell.metric) : std::vector<double>();
}

// Cells with the same anchors and the same metric use one row of `baselines/`.
void write_values(Hdf5File& file, const Plan& plan, Results& results, const Scorer& scorer) {
  std::map<std::pair<Index<Anchors>, int>, std::int64_t> known;  // the row, by anchors and metric
  std::vector<const Cell*> firsts;                               // the first cell that uses each row
  std::vector<std::int64_t> row_of_cell;
  std::size_t width = 0;
  for (const Cell& cell : plan.circuit_cells()) {
    const auto [entry, added] = known.try_emplace({cell.anchors, cell.metric}, firsts.size());
    if (added) firsts.push_back(&cell);
    row_of_cell.push_back(entry->second);
    width = std::max(width, plan.evaluated_rows(cell).pairs.size());
  }
  file.write<std::int64_t>("cells/baseline", {row_of_cell.size()}, row_of_cell);
  write_matrix(file, "cells/raw", {plan.circuit_cells().size(), width}, kNoValue,
               [&](std::uint32_t row) { return raw_values(results, scorer, plan.cells[{row}]); });
  write_matrix<std::int64_t>(file, "baselines/row", {firsts.size(), width}, -1,
                             [&](std::size_t row) { return source_rows(plan.evaluated_rows(*firsts[row])); });
  for (const auto& [name, anchor] :
       {std::pair("clean", &Anchors::clean), std::pair("corrupt", &Anchors::corrupt),
        std::pair("empty", &Anchors::empty), std::pair("full", &Anchors::full)}) {
    write_matrix(
        file, std::format("baselines/{}", name), {firsts.size(), width}, kNoValue, [&](std::size_t row) {
          return stored_values(results, plan.anchors[firsts[row]->anchors].*anchor, firsts[row]->metric);
        });
  }
}

void write_labels(Hdf5File& file, const Plan& plan, const ScoreNames& names) {
  std::vector<std::string> texts(plan.circuit_cells().size());
  for (const std::string& column : column_names<CellLabels>()) {
    std::ranges::transform(plan.circuit_cells(), texts.begin(),
                           [&](const Cell& cell) { return column_text(labels_of(plan, cell), column); });
    file.write_texts("cells/" + column, texts);
  }
  std::ranges::transform(plan.circuit_cells(), texts.begin(), [&](const Cell& cell) {
    const auto source = plan.scores_of(cell);
    return source && names.contains(*source) ? names.at(*source) : "";
  });
  file.write_texts("cells/scores", texts);
}

void write_scores(Hdf5File& file, const std::string& name, const Scores& scores) {
  if (!scores.neurons.empty()) {
    const auto layers = static_cast<std::size_t>(scores.graph.layers);
    file.write<double>("neuron_scores/" + name, {layers, scores.neurons.size() / layers}, scores.neurons);
    return;
  }
  const auto sources = static_cast<std::size_t>(scores.graph.sources());
  if (!scores.edges.empty())
    file.write<double>("scores/" + name, {sources, scores.edges.size() / sources}, scores.edges);
  file.write<double>("node_scores/" + name, {sources}, node_scores(scores));
}

void write_file_circuits(Hdf5File& file, const Plan& plan) {
  std::map<std::pair<int, int>, std::string> names;  // by model and circuit
  std::vector<std::string> texts;
  for (const Cell& cell : plan.circuit_cells()) {
    const Series& series = plan.series[cell.series];
    std::string& name = names[{series.site.model, series.circuit}];
    if (!series.ranking && name.empty()) {
      name = safe_name(labels_of(plan, cell));
      const std::vector<std::uint32_t> members =
          members_of(plan.inputs->circuit_files.at({series.site.model, series.circuit}).circuit);
      file.write<std::int64_t>("fixed/" + name, {members.size()},
                               std::ranges::to<std::vector<std::int64_t>>(members));
    }
    texts.push_back(name);
  }
  file.write_texts("cells/fixed", texts);
}

// `group` ends in a slash, and `scores` has one item for each of the grid's cells.
void write_grid(Hdf5File& file, const std::string& group, const MapGrid& grid,
                std::span<const Estimate> scores) {
  Hdf5File::Shape shape{static_cast<std::size_t>(grid.layers)};
  if (traits(grid.map).by_head) shape.push_back(grid.heads);
  if (traits(grid.map).by_position) {
    shape.push_back(grid.positions.size());
    file.write_texts(group + "position",
                     {std::from_range, grid.positions | std::views::transform(field_text<MapPosition>)});
  }
  for (const auto& [name, part] : {std::pair("score", &Estimate::value), std::pair("ci_low", &Estimate::low),
                                   std::pair("ci_high", &Estimate::high)})
    file.write<double>(group + name, shape,
                       std::vector(std::from_range, scores | std::views::transform(part)));
}

// Each map has the group maps/N, and its labels are the N-th items of the lists in maps/.
void write_maps(Hdf5File& file, const Plan& plan, Results& results, const Scorer& scorer,
                std::span<const Estimate> scores) {
  for (const std::string column : {"model", "dataset", "map", "seed", "metric"}) {
    const auto text_of = [&](const MapGrid& grid) {
      return column_text(map_labels_of(plan, plan.cells[grid.first_cell]), column);
    };
    file.write_texts("maps/" + column, {std::from_range, plan.grids | std::views::transform(text_of)});
  }
  for (const auto& [index, grid] : std::views::enumerate(plan.grids)) {
    const std::string group = std::format("maps/{}/", index);
    const std::span<const Cell> cells = plan.cells_in(grid);
    write_grid(file, group, grid, scores.subspan(cells.data() - plan.map_cells().data(), cells.size()));
    const std::vector<std::int64_t> rows = source_rows(plan.evaluated_rows(cells.front()));
    file.write<std::int64_t>(group + "row", {rows.size()}, rows);
    write_matrix(file, group + "raw", {cells.size(), rows.size()}, kNoValue,
                 [&](std::size_t place) { return raw_values(results, scorer, cells[place]); });
    const Anchors& anchors = plan.anchors[cells.front().anchors];
    for (const auto& [name, trial] :
         {std::pair("clean", anchors.clean), std::pair("corrupt", anchors.corrupt)}) {
      std::vector<double> values = stored_values(results, trial, cells.front().metric);
      values.resize(rows.size(), kNoValue);
      file.write<double>(group + name, {rows.size()}, values);
    }
  }
}

void write_circuit_cells(Hdf5File& file, const Plan& plan, Results& results, const Scorer& scorer) {
  const ScoreNames names = score_names(plan, results);
  write_labels(file, plan, names);
  write_values(file, plan, results, scorer);
  for (const auto& [source, name] : names) write_scores(file, name, results.scores(source));
  write_file_circuits(file, plan);
}

Circuit read_fixed_circuit(const Hdf5File& file, const std::string& name, const Graph& graph, Level level) {
  std::vector<std::int64_t> members(file.shape("fixed/" + name).at(0));
  file.read<std::int64_t>("fixed/" + name, members);
  return circuit_of(graph, level, std::vector<std::uint32_t>(std::from_range, members));
}

// The inverse of write_scores.
Scores read_stored_scores(const Hdf5File& file, const std::string& name, const Graph& graph, Level level) {
  Scores scores{.graph = graph};
  if (level == Level::Neuron) {
    scores.neurons.resize(graph.neurons());
    file.read<double>("neuron_scores/" + name, scores.neurons);
    return scores;
  }
  std::vector<double> nodes(graph.sources());
  file.read<double>("node_scores/" + name, nodes);
  if (file.contains("scores") && file.contains("scores/" + name)) {
    scores.edges.resize(graph.entries());
    file.read<double>("scores/" + name, scores.edges);
    if (node_scores(scores) == nodes) return scores;  // The nodes had no scores of their own.
  }
  scores.nodes = std::move(nodes);
  return scores;
}

}  // namespace

CellCircuit read_cell_circuit(const Hdf5File& file, std::size_t cell, const SweepRow& row,
                              const Graph& graph) {
  if (!row.ranking)
    return {.circuit = read_fixed_circuit(file, file.read_text("cells/fixed", cell), graph, row.level)};
  const std::string name = file.read_text("cells/scores", cell);
  const auto draw = row.level == Level::Neuron ? random_neuron_scores : random_scores;
  Scores scores = name.empty() ? draw(graph, row.seed) : read_stored_scores(file, name, graph, row.level);
  const Order order = rank(scores, row.level, *row.ranking);
  Circuit circuit =
      top(order, Size::names_tau(row.size) ? order.members.size() : static_cast<std::size_t>(row.count));
  return {.circuit = std::move(circuit), .scores = std::move(scores)};
}

void write_results_h5(const Plan& plan, Results& results, const Scorer& scorer,
                      std::span<const Estimate> map_scores, const fs::path& path) {
  publish_file(path, [&](const fs::path& temporary) {
    Hdf5File file(temporary, Hdf5File::Mode::Create);
    file.set_attribute("format", std::to_string(kResultsFormat));
    if (!plan.circuit_cells().empty()) write_circuit_cells(file, plan, results, scorer);
    if (!plan.map_cells().empty()) write_maps(file, plan, results, scorer, map_scores);
    file.flush();
  });
}

std::size_t write_circuits(const Plan& plan, const Results& results, const fs::path& folder) {
  fs::create_directories(folder);
  std::size_t bytes = 0;
  std::size_t left_out = 0;
  for (const auto& [source, name] : score_names(plan, results)) {
    const std::optional<Index<Sample>> rows = plan.scores[source].rows();
    if (!rows) continue;
    const ModelShape shape = plan.inputs->models[plan.samples[*rows].site.model].shape();
    bytes += graph_json_bytes(shape.graph, plan.scores[source].level());
    if (bytes > kCircuitFolderBytes) {
      ++left_out;
    } else {
      const Scores scores = results.scores(source);
      write_graph_json(folder / (name + ".json"), shape, &scores, nullptr);
    }
  }
  return left_out;
}

}  // namespace circuitsweep
