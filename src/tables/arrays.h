#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>

#include "store/hdf5.h"
#include "tables/rows.h"
#include "tables/scorer.h"

namespace circuitsweep {

inline constexpr int kResultsFormat = 1;
inline constexpr std::size_t kCircuitFolderBytes = 256'000'000;

// Writes results.h5 (docs/results.md): every example's values, the scores, the file circuits and the maps.
// `map_scores` has one item for each of Plan::map_cells.
void write_results_h5(const Plan& plan, Results& results, const Scorer& scorer,
                      std::span<const Estimate> map_scores, const std::filesystem::path& path);

struct CellCircuit {
  Circuit circuit;               // without its named positions
  std::optional<Scores> scores;  // none for a file circuit
};

// The circuit of a cell that has one, from results.h5. `row` is line `cell` of sweep.csv, counting from 0.
CellCircuit read_cell_circuit(const Hdf5File& file, std::size_t cell, const SweepRow& row,
                              const Graph& graph);

// Writes each set of discovered scores as write_graph_json does, up to kCircuitFolderBytes in all. Returns
// the number of sets that were left out.
std::size_t write_circuits(const Plan& plan, const Results& results, const std::filesystem::path& folder);

}  // namespace circuitsweep
