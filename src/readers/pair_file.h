#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "readers/row.h"

namespace circuitsweep {

using Columns = std::map<std::string, std::string>;

// Pairs, under this project's column names or those of EAP-IG, CircuitKit, auto-circuit or MIB.
// `columns` is the dataset's mapping. Throws InputError.
std::vector<Row> read_pairs(const std::filesystem::path& path, const Columns& columns);

}  // namespace circuitsweep
