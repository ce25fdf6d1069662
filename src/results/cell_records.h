#pragma once

#include <filesystem>

#include "results/results.h"

// A folder records which inputs each of its cells was computed from, so that no later run puts a result of
// other inputs under the same labels.
namespace circuitsweep {

// Throws InputError if the folder holds one of the plan's cells, computed from other inputs. A cell
// that differs only by a correction is no such cell: this logs that it is computed anew, and why.
void check_stored_cells(const Plan& plan, const Results& results, const std::filesystem::path& out);

// Records the inputs of the plan's cells that are not pending. The records of other cells stay.
void record_cells(const Plan& plan, const std::filesystem::path& out);

}  // namespace circuitsweep
