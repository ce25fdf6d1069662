#pragma once

#include <deque>
#include <filesystem>
#include <format>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "circuit/size.h"
#include "circuitsweep/error.h"
#include "circuitsweep/graph.h"
#include "page/grouping.h"

// An output folder as the report sees it: its tables, and the settings that its manifest adds.
namespace circuitsweep::page {

struct Run;

// A row of summary.csv, on which all of the report but its maps is built.
struct Row : SummaryRow {
  const Run* run = nullptr;

  const Graph& graph() const;    // throws InputError if the manifest does not have the row's model
  Criterion criterion() const;   // the column that `verdict` is about
  double size_fraction() const;  // of the graph's members, before pruning; NaN if there is no circuit
  bool is_on_control() const;    // whether its dataset has `role: control`
  double wrong_fraction() const { return incorrect / (incorrect + examples); }  // under `keep`
  bool is_empty() const { return is_empty_circuit(level, nodes, edges); }
  bool is_empty_random() const;  // the report sets no circuit against such a one
};
using Rows = std::vector<const Row*>;

struct Run {
  std::filesystem::path folder;
  std::string name;

  Criterion criterion = Criterion::Score;
  double threshold = 0;
  double first_threshold = 0;  // of the folder's first run
  bool first_was_default = false;
  std::map<std::string, Graph> graphs;  // by model
  std::set<std::string> control_datasets;
  std::set<std::string> random_methods;  // the circuits that are ranked by random scores
  std::set<std::string> trained_methods;
  std::vector<std::string> provenance;  // lines such as "device: cpu"
  std::vector<std::string> cautions;    // about the folder as a whole

  std::tuple<std::vector<SweepRow>, std::vector<Row>, std::vector<CurveRow>, std::vector<BaselineRow>,
             std::vector<MinimalityRow>, std::vector<DifferenceRow>, std::vector<StabilityRow>,
             std::vector<OverlapRow>, std::vector<TransferRow>, std::vector<MapRow>>
      tables;

  // Throws InputError, which names `table`, if the manifest does not have the model.
  const Graph& graph(const std::string& model, std::string_view table) const;

  template <class T>
  auto& rows(this auto& run) {
    return std::get<std::vector<T>>(run.tables);
  }
};
using Runs = std::deque<Run>;  // rows point to their run, so runs must not move

// Like with_origin, but it also turns the exceptions of the JSON and HDF5 libraries into InputErrors.
auto reading(const std::filesystem::path& file, const auto& read) {
  try {
    return read();
  } catch (const std::exception& error) {
    throw InputError(std::format("{}: {}", file.string(), error.what()));
  }
}

// If folders use one name for different things, each use gets its folder's name in brackets. Throws
// InputError.
Runs read_runs(std::span<const std::filesystem::path> folders);

template <class T>
std::vector<const T*> all_rows(const Runs& runs) {
  std::vector<const T*> rows;
  for (const Run& run : runs) {
    for (const T& row : run.rows<T>()) rows.push_back(&row);
  }
  return rows;
}

inline bool is_searched(const CircuitLabels& labels) { return labels.size == "smallest"; }
inline bool is_listed_size(const CircuitLabels& labels) {
  return !labels.size.empty() && !is_searched(labels) && !Size::names_tau(labels.size);
}

SummaryLabels labels_at_home(const TransferRow& row);  // of the same circuit, where it was found

std::string method_name(const SeriesLabels& labels);        // "eap-ig", or "eap-ig, signed"
std::string task_name(const SeriesLabels& labels);          // "gpt2 · ioi"
std::string experiment_title(const SummaryLabels& labels);  // "gpt2 · ioi · logit_diff"
std::string circuit_title(const CircuitLabels& labels);     // "eap-ig at 2%"
std::string cell_subtitle(const CellLabels& labels);        // "gpt2 · ioi, seed 0"

}  // namespace circuitsweep::page
