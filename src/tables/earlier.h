#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/columns.h"
#include "results/folder.h"

// The results that have left a folder's tables: when they are kept in earlier/N, and how they are read back.
namespace circuitsweep {

// Sees to it that earlier/ holds the outputs in `out`, and says so, if replacing them by the set in `staged`
// would lose anything.
void keep_replaced_outputs(const std::filesystem::path& staged, const std::filesystem::path& out);

// The lines of the folder's sweep.csv or maps.csv, and then the latest line of each other cell in earlier/.
// The header comes first. Throws InputError.
std::vector<Fields> gather_cells(const std::filesystem::path& out, std::string_view file = output::kSweep);

// One sentence on the cells that only earlier/ holds, or nothing if there are none.
std::string earlier_cells_note(const std::filesystem::path& out);

}  // namespace circuitsweep
