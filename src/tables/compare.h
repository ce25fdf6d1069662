#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "tables/csv.h"

namespace circuitsweep {

// One line for each setting, hash, version or piece of hardware in which two manifests differ.
std::vector<std::string> differing_settings(const Json& first, const Json& second);

// One line for each cell on which two sweep.csv tables disagree, or that only one table has. Each table
// starts with its header. Numbers agree if they differ by at most tolerance × max(1, the larger magnitude).
// Throws InputError if a table lacks a label column.
std::vector<std::string> differing_cells(const std::vector<Fields>& first, const std::vector<Fields>& second,
                                         double tolerance);

}  // namespace circuitsweep
