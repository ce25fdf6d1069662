#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "readers/row.h"

namespace circuitsweep {

using Columns = std::map<std::string, std::string>;  // our field -> the file's column

struct PairOptions {
  Columns columns;
  bool needs_answers = true;    // If not, a row whose answers cannot be read has none.
  bool needs_incorrect = true;  // If not, a row needs only a correct answer.
  bool keep_bad = false;        // As for read_records.
};

// Reads a file of pairs, in any of the layouts of docs/data.md. Throws InputError, which lists the bad rows.
std::vector<Row> read_pairs(const std::filesystem::path& path, const PairOptions& options);

}  // namespace circuitsweep
