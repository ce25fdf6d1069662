#pragma once

#include <filesystem>
#include <vector>

#include "base/columns.h"

// The cells that have left a folder's tables, and that its earlier/ holds. tables.h declares write_outputs.
namespace circuitsweep {

// The lines of the folder's sweep.csv, and then the latest line of each other cell in earlier/. The header
// comes first. Throws InputError.
std::vector<Fields> gather_cells(const std::filesystem::path& out);

// One sentence on the cells that only earlier/ holds, or nothing if there are none.
std::string earlier_cells_note(const std::filesystem::path& out);

}  // namespace circuitsweep
