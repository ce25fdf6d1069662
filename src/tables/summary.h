#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "stats/faithfulness.h"
#include "tables/rows.h"

namespace circuitsweep {

// What was measured for one cell.
struct ScoredCell {
  std::optional<Terms> terms;  // none if the cell has no circuit, or failed
  std::string status;          // the reason why `terms` is empty or not finite
  std::size_t examples = 0;
  std::size_t dropped = 0;
  std::size_t nodes = 0;
  std::size_t edges = 0;  // or neurons, as in Measured
  std::size_t incorrect = 0;
  std::size_t shared_rows = 0;
  std::size_t count = 0;
  double chance = 0;  // the metric of a model that guesses
  std::string_view found_model;
  std::string_view found_dataset;
  std::string_view dtype;
  std::optional<double> row_error;
  Qualifiers qualifiers;
  Witnesses witnesses;
};

// The row of summary.csv for one cell under each of its seeds. The Measures of a single seed make that cell's
// row of sweep.csv. `criterion` is the job's.
SummaryRow summarize(const SummaryLabels& labels, std::span<const ScoredCell> seeds, Criterion criterion,
                     double threshold);

}  // namespace circuitsweep
