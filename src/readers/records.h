#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/json.h"

// Reads a data file of any supported format as a sequence of JSON objects.
namespace circuitsweep {

inline constexpr std::size_t kMaxDataBytes = std::size_t{1} << 30;  // Limits a file, and unpacked Parquet.
inline constexpr std::size_t kMaxRows = 2'000'000;

struct Record {
  Json fields;            // An object whose top-level keys have been through column_key.
  bool from_csv = false;  // Every value is text, or null for an empty cell.
  std::int64_t index = 0;
  std::int64_t line = 0;  // 0 if the format has no lines.
};

// How a CSV file names its columns.
struct CsvHeader {
  std::vector<std::string> any_of;      // The header is the first line with one of these column keys.
  std::vector<std::string> if_missing;  // The columns of a file without a header. If empty, it needs one.
};

// Visits every record, choosing the format by the file's extension. An InputError from `visit` marks a bad
// row. The InputError that is thrown at the end lists all bad rows.
void for_each_record(const std::filesystem::path& path, const CsvHeader& header,
                     const std::function<void(const Record&)>& visit);

// Visits every row of a Parquet file. A value is null unless it is text, a number, a list or a struct.
void read_parquet(std::string_view bytes, const std::function<void(Json row)>& visit);

// A record's place, for messages: "pairs.csv, line 7", or "pairs.parquet, row 7" if `line` is 0.
std::string record_origin(const std::filesystem::path& path, std::int64_t index, std::int64_t line);

}  // namespace circuitsweep
