#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/json.h"

// Files of any supported format, as a sequence of JSON objects.
namespace circuitsweep {

struct Record {
  Json fields;            // an object, whose own keys have been through column_key
  bool from_csv = false;  // every value is then text, or null for an empty cell
  std::int64_t index = 0;
  std::int64_t line = 0;  // 0 where the format has no lines
};

// How a CSV file names its columns.
struct CsvHeader {
  std::vector<std::string> any_of;      // the header is the first line with one of these column keys
  std::vector<std::string> if_missing;  // the columns of a file without such a line; empty: it is an error
};

// Chooses the format by the file's extension. An InputError from `visit` marks a bad row, and the InputError
// thrown at the end lists them all.
void for_each_record(const std::filesystem::path& path, const CsvHeader& header,
                     const std::function<void(const Record&)>& visit);

std::string record_origin(const std::filesystem::path& path, std::int64_t index, std::int64_t line);

}  // namespace circuitsweep
