#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "circuit/scores.h"
#include "page/runs.h"

// What results.h5 holds for a row of summary.csv. These throw InputError where the file is damaged.
namespace circuitsweep::page {

Rows cells_of(const Row& summary);  // its rows of sweep.csv that were measured, one a seed

struct StoredCircuit {
  Circuit circuit;
  Scores scores;  // without edges and nodes for a fixed circuit
};

// None for a circuit ranked by random scores, or in a folder without results.h5.
std::optional<StoredCircuit> read_circuit(const Row& cell);

// Each evaluated example's metric, over all the cells. Empty in a folder without results.h5.
struct ExampleValues {
  std::vector<std::int64_t> rows;  // in the source file
  std::vector<double> raw;
  std::vector<double> empty;
  std::vector<double> full;
};
ExampleValues read_examples(const Rows& cells);

}  // namespace circuitsweep::page
