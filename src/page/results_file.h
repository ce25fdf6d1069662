#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "circuit/scores.h"
#include "page/run.h"
#include "store/hdf5.h"

// Reads what results.h5 holds for a row of summary.csv. The functions throw InputError if the file is
// damaged, and give nothing if the folder was copied without it.
namespace circuitsweep::page {

// Opens the run's results.h5, whose cells are in the order of sweep.csv.
void with_results(const Run& run, const std::function<void(const Hdf5File&)>& read);

// The rows of sweep.csv that `summary` averages over, one per seed, except those that were not measured.
std::vector<const SweepRow*> cells_of(const Row& summary);

struct StoredCircuit {
  Circuit circuit;
  Scores scores;         // empty for a file circuit
  bool trained = false;  // if so, its scores only order the members, and say nothing of their effect
};

// `cell` is one of cells_of(summary).
std::optional<StoredCircuit> read_circuit(const Row& summary, const SweepRow& cell);

// The metric of each evaluated example, under every seed.
struct ExampleValues {
  std::vector<std::int64_t> rows;  // in the source file, from 0
  std::vector<double> raw;
  std::vector<double> empty;
  std::vector<double> full;
};
ExampleValues read_examples(const Row& summary);

}  // namespace circuitsweep::page
