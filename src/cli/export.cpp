#include <algorithm>
#include <cerrno>
#include <cmath>
#include <format>
#include <fstream>
#include <print>
#include <set>
#include <system_error>

#include "base/files.h"
#include "base/text.h"
#include "circuitsweep/checkpoint.h"
#include "circuitsweep/error.h"
#include "cli/commands.h"
#include "cli/scratch.h"
#include "plan/keys.h"
#include "tables/arrays.h"
#include "tables/csv.h"
#include "tables/manifest.h"

// A circuit is made again from sweep.csv, results.h5 and the manifest, so the folder alone is enough.
namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

// A filter may give a name with or without the apostrophe that a table puts before a formula.
std::vector<std::size_t> matching_cells(const std::vector<SweepRow>& rows,
                                        const std::vector<std::string>& filters) {
  std::vector<std::size_t> cells(std::from_range, std::views::iota(0UZ, rows.size()));
  const Fields keys = column_names<CellLabels>();
  for (const std::string& filter : filters) {
    const std::string key = filter.substr(0, filter.find('='));
    if (key == filter || !std::ranges::contains(keys, key))
      throw InputError(
          std::format("{} is not KEY=VALUE with one of the keys {}", quote(filter), join(keys, ", ")));
    const std::string wanted = guard_formula(filter.substr(key.size() + 1));
    std::set<std::string> values;
    std::erase_if(cells, [&](std::size_t cell) {
      return *values.insert(column_text<CellLabels>(rows[cell], key)).first != wanted;
    });
    if (cells.empty())
      throw InputError(
          std::format("no cell has {}; the values are {:.500}", quote(filter), join(values, ", ")));
  }
  return cells;
}

// The cell that the filters choose, or the first of several that hold the same circuit.
std::size_t chosen_cell(const Hdf5File& arrays, const std::vector<SweepRow>& rows,
                        const std::vector<std::string>& filters) {
  const std::vector<std::size_t> cells = matching_cells(rows, filters);
  const auto circuit = [&](std::size_t cell) {
    const SweepRow& row = rows.at(cell);
    const std::string name = arrays.read_text("cells/fixed", cell) + arrays.read_text("cells/scores", cell);
    const std::string source = name.empty() ? std::format("{} {}", row.model, row.seed) : name;
    return std::tuple(source, row.level, row.ranking, field_text(row.count));
  };
  const auto first = circuit(cells.at(0));
  for (const std::size_t other : cells) {
    if (circuit(other) == first) continue;
    throw InputError(std::format(
        "more than one circuit matches; add KEY=VALUE to choose between cells such as\n  {}\n  {}",
        describe(rows[cells.front()]), describe(rows[other])));
  }
  return cells.front();
}

// A manifest of format 1 does not give a model's width. The first line of a file in circuits/ does, if scores
// were discovered on the model, and otherwise only its config.json does.
int width_in_first_format(const fs::path& folder, const Json& manifest, const Hdf5File& arrays,
                          const std::vector<SweepRow>& rows, const std::string& model) {
  for (const auto& [cell, row] : std::views::enumerate(rows)) {
    if (row.found_model != guard_formula(model)) continue;
    const fs::path name = fs::path(arrays.read_text("cells/scores", cell) + ".json").filename();
    const fs::path file = folder / output::kCircuitsFolder / name;
    std::string line;  // {"cfg": {...}}, with a comma in place of the last brace
    if (std::getline(std::ifstream(file), line) && line.ends_with("},"))
      return parse_json(line.substr(0, line.size() - 1) + '}', file.string()).at("cfg").at("d_model");
  }
  const Json& entries = manifest.at("job").at("models");
  const auto entry =
      std::ranges::find(entries, Json(model), [](const Json& each) { return each.at("name"); });
  if (entry == entries.end())
    throw InputError(std::format("{}: its job has no model {}", folder.string(), quote(model)));
  return read_model_config(locate_model(located_model(*entry, manifest, folder), {}).folder)
      .architecture.d_model;
}

// Writes as the shell's > does, so a link, a pipe or a device stays what it is.
void write_export(const ExportOptions& options, const std::string& text) {
  const fs::path& path = options.file;
  if (!options.force && fs::is_regular_file(path) && !fs::is_empty(path)) {
    if (fs::file_size(path) == text.size() && read_file(path, text.size()) == text) return;
    throw InputError(
        std::format("{} exists; name another file, or add --force to overwrite it", path.string()));
  }
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
}

std::string exported_text(const fs::path& folder, const Json& manifest,
                          const std::vector<std::string>& filters) {
  const std::vector<SweepRow> rows = read_rows<SweepRow>(folder);
  if (rows.empty()) throw InputError(std::format("{} holds no circuit", folder.string()));
  if (!fs::exists(folder / output::kArrays))
    throw InputError(std::format("{} has no {}, which holds the circuits", folder.string(), output::kArrays));
  check_outputs(folder, manifest, {std::string(output::kSweep), std::string(output::kArrays)});
  const Hdf5File arrays(folder / output::kArrays, Hdf5File::Mode::Read);
  const std::size_t cell = chosen_cell(arrays, rows, filters);
  const SweepRow& row = rows[cell];
  if (std::isnan(row.nodes))
    throw InputError(
        std::format("{} holds no circuit for {}: {}", folder.string(), describe(row), quote(row.status)));

  const std::string name = arrays.read_text("cells/model", cell);
  const Json& model = manifest.at("models").at(name);
  const Graph graph = graph_in_manifest(model);
  const auto [circuit, scores] = read_cell_circuit(arrays, cell, row, graph);
  // results.h5 has a fixed circuit's members alone, and the manifest a hash that covers its positions too.
  if (!scores && model.at("circuits").at(arrays.read_text("cells/circuit", cell)) != key_of(circuit))
    throw InputError(
        std::format("{}: EAP-IG's JSON cannot hold a circuit with named positions", describe(row)));
  if (row.level == Level::Neuron ? static_cast<double>(count_neurons(circuit)) != row.neurons
                                 : static_cast<double>(count_edges(circuit)) != row.edges)
    throw InputError(
        std::format("{}: results.h5 and sweep.csv disagree about {}", folder.string(), describe(row)));

  const int width = model.contains("d_model") ? model["d_model"].get<int>()
                                              : width_in_first_format(folder, manifest, arrays, rows, name);
  const ScratchFolder scratch;
  const fs::path path = scratch.path() / "circuit.json";
  write_graph_json(path, {.graph = graph, .d_model = width}, scores ? &*scores : nullptr, &circuit);
  return read_file(path, kMaxCircuitFileBytes);
}

}  // namespace

int export_command(const fs::path& folder, const ExportOptions& options) {
  std::string text;
  try {
    text = exported_text(folder, read_manifest(folder), options.filters);
  } catch (const Json::exception& error) {
    throw InputError(std::format("{}: {}", (folder / output::kManifest).string(), error.what()));
  }
  if (options.file.empty()) {
    std::print("{}", text);
  } else {
    write_export(options, text);
  }
  return 0;
}

}  // namespace circuitsweep
