#include "store/record.h"

#include <bit>
#include <format>
#include <fstream>
#include <span>
#include <system_error>

#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

static_assert(std::endian::native == std::endian::little);
constexpr std::string_view kMagic = "circuitsweep-record";

std::string checksum(const fs::path& path, int format, const StoredRecord& record) {
  Hasher hasher;
  hasher.add(path.filename().string()).add(format);
  for (const std::string& word : record.words) hasher.add(word);
  return hasher.add(record.values).hex();
}

std::streamsize value_bytes(const StoredRecord& record) { return std::span(record.values).size_bytes(); }

}  // namespace

void write_record(const fs::path& path, const StoredRecord& record) {
  publish_stream(path, [&](std::ostream& file) {
    file << std::format("{} {} {} {} {}\n", kMagic, kRecordFormat, checksum(path, kRecordFormat, record),
                        record.words.size(), record.values.size());
    for (const std::string& word : record.words) file << word << '\n';
    file.write(reinterpret_cast<const char*>(record.values.data()), value_bytes(record));
  });
}

std::optional<StoredRecord> read_record(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::error_code missing;
  const std::uintmax_t size = fs::file_size(path, missing);
  if (!file || missing) return std::nullopt;

  std::string magic;
  std::string stored_checksum;
  int format = 0;
  std::size_t words = 0;
  std::size_t values = 0;
  StoredRecord record;
  file >> magic >> format >> stored_checksum >> words >> values;
  if (file.get() == '\n' && magic == kMagic && values <= size / sizeof(std::int64_t)) {
    while (record.words.size() < words && file) std::getline(file, record.words.emplace_back());
    record.values.resize(values);
    file.read(reinterpret_cast<char*>(record.values.data()), value_bytes(record));
  }
  if (!file || checksum(path, format, record) != stored_checksum) {
    log_line(std::format("{} is damaged, and is ignored", path.string()));
    return std::nullopt;
  }
  if (format > kRecordFormat) {
    throw InputError(std::format("{}: written by a later circuitsweep, in format {}; this one reads up to {}",
                                 path.string(), format, kRecordFormat));
  }
  return record;
}

}  // namespace circuitsweep
