#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "data/dataset.h"

// Rows from users' files. `columns` is the dataset's mapping. Both throw InputError.
namespace circuitsweep {

using Columns = std::map<std::string, std::string>;

// Pairs, under this project's column names or those of EAP-IG, CircuitKit, auto-circuit or MIB.
std::vector<Row> read_pairs(const std::filesystem::path& path, const Columns& columns);

// MMLU's questions. The first `shots` are shown, answered, before each of the others. The corruption
// rotates the letters that label the options.
std::vector<Row> read_questions(const std::filesystem::path& path, int shots);

}  // namespace circuitsweep
