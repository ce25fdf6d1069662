#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "readers/row.h"

// Reads a data file of any supported format as a sequence of JSON objects.
namespace circuitsweep {

inline constexpr std::size_t kMaxDataBytes = std::size_t{1} << 30;  // Limits a file, and unpacked Parquet.
inline constexpr std::size_t kMaxRows = 2'000'000;

inline constexpr std::string_view kPaddedRow =
    "a space follows every delimiter, and would become part of the text; remove the padding, or use JSON "
    "Lines if it is meant";

struct Record {
  Json fields;            // An object whose top-level keys have been through column_key.
  bool from_csv = false;  // Every value is text, or null for an empty cell.
  bool padded = false;    // In a CSV row, a space follows every delimiter.
  std::int64_t index = 0;
  std::optional<int> labelled_tokens;  // As in Row.
};

// How a CSV file names its columns.
struct CsvHeader {
  std::vector<std::string> any_of;      // The header is the first line with one of these column keys.
  std::vector<std::string> if_missing;  // The columns of a file without a header. If empty, it needs one.
};

// The rows that `to_row` makes of a file's records, with their places filled in. The extension chooses the
// format. An InputError from `to_row` marks a bad row. Under `keep_bad`, such a row is returned with its
// `fault`, unless every row is bad. Otherwise the InputError that is thrown at the end lists all bad rows.
std::vector<Row> read_records(const std::filesystem::path& path, const CsvHeader& header, bool keep_bad,
                              const std::function<std::optional<Row>(const Record&)>& to_row);

// Visits every row of a Parquet file. A type that JSON lacks, such as a date or a decimal, becomes text.
void read_parquet(std::string_view bytes, const std::function<void(Json row)>& visit);

// A record's place, for messages: "pairs.csv, line 7", or "pairs.parquet, row 7" if `line` is 0.
std::string record_origin(const std::filesystem::path& path, std::int64_t index, std::int64_t line);

}  // namespace circuitsweep
