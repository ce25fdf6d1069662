#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/json.h"
#include "tables/csv.h"

namespace circuitsweep {

// The lines of a folder's sweep.csv, header first. Throws InputError if the folder has no cell, or if the
// table lacks a label or a value that every release has written.
std::vector<Fields> read_sweep(const std::filesystem::path& folder);

// The same for maps.csv. A folder without that file gives the header alone.
std::vector<Fields> read_maps(const std::filesystem::path& folder);

// The columns that differing_cells leaves out: those that only one table has, and the intervals and what
// follows from them if the tables were made by different rules.
Fields columns_left_out(const Fields& first_header, const Fields& second_header);

// One line for each setting, hash, version or piece of hardware in which two manifests differ. If their
// formats differ, what only one of them records is left out.
std::vector<std::string> differing_settings(const Json& first, const Json& second);

// One line for each cell on which two sweep.csv tables disagree, or that only one table has. Each table
// starts with its header. Numbers agree if they differ by at most tolerance × max(1, the larger magnitude).
// Throws InputError if a table lacks a column that read_sweep requires.
std::vector<std::string> differing_cells(const std::vector<Fields>& first, const std::vector<Fields>& second,
                                         double tolerance);

// The same for two results of read_maps.
std::vector<std::string> differing_map_cells(const std::vector<Fields>& first,
                                             const std::vector<Fields>& second, double tolerance);

}  // namespace circuitsweep
