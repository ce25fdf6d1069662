#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "readers/row.h"

namespace circuitsweep {

using Columns = std::map<std::string, std::string>;  // a field -> the file's column that holds it

// Reads a file of pairs, whose columns have this project's names, those of EAP-IG, CircuitKit, auto-circuit
// or MIB, or the names in `columns`. Throws InputError.
std::vector<Row> read_pairs(const std::filesystem::path& path, const Columns& columns);

}  // namespace circuitsweep
