#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace circuitsweep {

inline constexpr int kRecordFormat = 1;

// A stored result: whole numbers, and words that say what they are. The file is one line,
//   circuitsweep-record FORMAT CHECKSUM WORDS VALUES
// then a line for each word, then the values, little-endian. The checksum also covers the file's name.
struct StoredRecord {
  std::vector<std::string> words;  // none holds a line break
  std::vector<std::int64_t> values;

  bool operator==(const StoredRecord&) const = default;
};

// A kill at any moment leaves the whole file or none. Throws std::system_error.
void write_record(const std::filesystem::path& path, const StoredRecord& record);

// None where the file is missing or damaged. Throws InputError where it is sound but of a later format.
std::optional<StoredRecord> read_record(const std::filesystem::path& path);

}  // namespace circuitsweep
