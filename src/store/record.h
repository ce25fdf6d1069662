#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace circuitsweep {

inline constexpr int kRecordFormat = 1;

// A stored result: whole numbers, and words that say what they are. The file starts with the line
// "circuitsweep-record FORMAT CHECKSUM WORDS VALUES", whose last two fields are counts. Then come a line for
// each word, and the values in little-endian order. The checksum also covers the file's name.
struct StoredRecord {
  std::vector<std::string> words;  // A word must not hold a line break.
  std::vector<std::int64_t> values;

  bool operator==(const StoredRecord&) const = default;
};

// A kill at any moment leaves either the whole file or no file. Throws std::system_error.
void write_record(const std::filesystem::path& path, const StoredRecord& record);

// Returns nothing if the file is missing or damaged. Throws InputError if it is sound but in a later format.
std::optional<StoredRecord> read_record(const std::filesystem::path& path);

}  // namespace circuitsweep
