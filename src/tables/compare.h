#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "tables/csv.h"

namespace circuitsweep {

// One line for each setting, hash, version or piece of hardware in which two manifests differ.
std::vector<std::string> differing_settings(const Json& first, const Json& second);

// One line for each cell that two sweep.csv tables, headers included, disagree on or that only one of them
// has. Numbers agree within tolerance × max(1, the larger's size). Throws InputError where a table lacks a
// label.
std::vector<std::string> differing_cells(const std::vector<Fields>& first, const std::vector<Fields>& second,
                                         double tolerance);

}  // namespace circuitsweep
