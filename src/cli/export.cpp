#include <algorithm>
#include <format>
#include <print>
#include <set>

#include "base/files.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "cli/commands.h"
#include "cli/scratch.h"
#include "plan/labels.h"
#include "results/results.h"
#include "results/stages.h"
#include "tables/manifest.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

// The inputs of a finished run. No weights are read, because the manifest has their hashes.
Inputs inputs_of_run(const fs::path& folder) {
  Inputs inputs = read_inputs(job_of_run(folder), folder / output::kManifest);
  Json manifest = read_manifest(folder);
  for (ModelFiles& model : inputs.models)
    model.hash = manifest["models"][model.input.name].value("weights", "");
  return inputs;
}

Indices<Cell> matching_cells(const Plan& plan, const std::vector<std::string>& filters) {
  Indices<Cell> cells(std::from_range, plan.cells.indices());
  const Fields keys = column_names<CellLabels>();
  for (const std::string& filter : filters) {
    const std::string key = filter.substr(0, filter.find('='));
    if (key == filter || !std::ranges::contains(keys, key))
      throw InputError(
          std::format("{} is not KEY=VALUE with one of the keys {}", quote(filter), join(keys, ", ")));
    std::set<std::string> values;
    std::erase_if(cells, [&](Index<Cell> cell) {
      return *values.insert(column_text(labels_of(plan, plan.cells[cell]), key)).first !=
             filter.substr(key.size() + 1);
    });
    if (cells.empty())
      throw InputError(
          std::format("no cell has {}; the values are {:.500}", quote(filter), join(values, ", ")));
  }
  return cells;
}

// The cell that the filters choose, or the first of several that hold the same circuit.
const Cell& chosen_cell(const Plan& plan, const std::vector<std::string>& filters) {
  const Indices<Cell> cells = matching_cells(plan, filters);
  const auto circuit = [&](const Cell& cell) {
    return (cell.raw ? plan.trials[*cell.raw] : Trial()).circuit;
  };
  const Cell& first = plan.cells[cells.front()];
  for (const Index<Cell> other : cells) {
    if (circuit(plan.cells[other]) == circuit(first)) continue;
    throw InputError(std::format(
        "more than one circuit matches; add KEY=VALUE to choose between cells such as\n  {}\n  {}",
        describe(labels_of(plan, first)), describe(labels_of(plan, plan.cells[other]))));
  }
  return first;
}

}  // namespace

int export_command(const fs::path& folder, const std::vector<std::string>& filters, const fs::path& file) {
  const auto inputs = std::make_shared<Inputs>(inputs_of_run(folder));
  Plan plan = make_plan(inputs);
  settle(plan, folder);
  const Results results(plan, folder);
  const Cell& cell = chosen_cell(plan, filters);
  if (!cell.raw || !results.has_cell(cell)) {
    throw InputError(
        std::format("{} holds no circuit for {}: see its status, or whether its data has changed since",
                    folder.string(), describe(labels_of(plan, cell))));
  }
  std::optional<Scores> scores;
  if (const auto source = plan.scores_of(cell)) {
    if (std::holds_alternative<MagnitudeScores>(plan.scores[*source].origin)) read_needed_magnitudes(*inputs);
    scores = results.scores(*source);
  }
  const Circuit circuit = results.circuit(plan.trials[*cell.raw]);
  const ScratchFolder scratch;
  const fs::path path = file.empty() ? scratch.path() / "circuit.json" : file;
  write_graph_json(path, plan.inputs->models[plan.series[cell.series].site.model].shape(),
                   scores ? &*scores : nullptr, &circuit);
  if (file.empty()) std::print("{}", read_file(path, kMaxCircuitFileBytes));
  return 0;
}

}  // namespace circuitsweep
