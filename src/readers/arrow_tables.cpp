#include "readers/arrow_tables.h"

#include <arrow/array.h>
#include <arrow/csv/parser.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <format>
#include <utility>

#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

constexpr int kBatchRows = 1024;

void check(const arrow::Status& status) {
  if (!status.ok()) throw InputError(std::format("{:.300}", status.message()));
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

// Parses the first row of `text` into `cells`, and returns its length in bytes.
std::size_t parse_row(std::string_view text, char delimiter,
                      std::vector<std::pair<std::string, bool>>& cells) {
  auto options = arrow::csv::ParseOptions::Defaults();
  options.delimiter = delimiter;
  options.newlines_in_values = true;
  // The parser wants rows of one width and allocates for all that it is shown, so each row gets its own,
  // and a window that grows until the row fits.
  for (std::size_t window = 1024;; window *= 2) {
    arrow::csv::BlockParser parser(options, -1, -1, 1);
    std::uint32_t bytes = 0;
    if (window >= text.size()) {
      check(parser.ParseFinal(text, &bytes));
    } else if (!parser.Parse(text.substr(0, window), &bytes).ok() || parser.num_rows() == 0) {
      continue;
    }
    if (parser.num_rows() == 0) return text.size();
    check(parser.VisitLastRow([&](const std::uint8_t* data, std::uint32_t size, bool quoted) {
      cells.emplace_back(std::string(data, data + size), quoted);
      return arrow::Status::OK();
    }));
    return bytes;
  }
}

// The parser lets pass a quote that is never closed, or that closes before its cell ends, and drops it.
bool is_written_as(std::string_view row, const std::vector<std::pair<std::string, bool>>& cells) {
  for (const auto& [text, quoted] : cells) {
    const std::string written = quoted ? '"' + replace_all(text, "\"", "\"\"") + '"' : text;
    if (!row.starts_with(written)) return false;
    row.remove_prefix(std::min(written.size() + 1, row.size()));
  }
  return !cells.empty();
}

Json to_json(const arrow::Scalar& scalar) {
  const arrow::Type::type type = scalar.type->id();
  if (!scalar.is_valid) return nullptr;
  if (arrow::is_binary_like(type) || arrow::is_large_binary_like(type) || arrow::is_binary_view_like(type))
    return static_cast<const arrow::BaseBinaryScalar&>(scalar).view();
  if (arrow::is_numeric(type)) return Json::parse(scalar.ToString(), nullptr, false);
  if (type == arrow::Type::DICTIONARY)
    return to_json(*checked(static_cast<const arrow::DictionaryScalar&>(scalar).GetEncodedValue()));
  Json json;
  if (arrow::is_list(type)) {
    const arrow::Array& items = *static_cast<const arrow::BaseListScalar&>(scalar).value;
    json = Json::array();
    for (std::int64_t i = 0; i < items.length(); ++i) json.push_back(to_json(*checked(items.GetScalar(i))));
  } else if (type == arrow::Type::STRUCT) {
    const auto& fields = static_cast<const arrow::StructScalar&>(scalar).value;
    for (int i = 0; i < std::ssize(fields); ++i) json[scalar.type->field(i)->name()] = to_json(*fields[i]);
  }
  return json;
}

[[noreturn]] void refuse_size() {
  throw InputError(std::format("past the limit of {} rows or {} bytes unpacked", kMaxRows, kMaxDataBytes));
}

void check_size(const parquet::FileMetaData& metadata) {
  double bytes = 0;
  for (int i = 0; i < metadata.num_row_groups(); ++i)
    bytes += static_cast<double>(metadata.RowGroup(i)->total_byte_size());
  if (std::cmp_greater(metadata.num_rows(), kMaxRows) || bytes > kMaxDataBytes) refuse_size();
}

}  // namespace

void read_csv(std::string_view text, char delimiter, std::int64_t line,
              const std::function<void(Cells, std::int64_t)>& visit) {
  const auto advance = [&](std::size_t bytes) {
    line += std::ranges::count(text.substr(0, bytes), '\n');
    text.remove_prefix(bytes);
  };
  for (std::size_t content = 0; (content = text.find_first_not_of(" \t\r\n")) != std::string_view::npos;) {
    advance(text.substr(0, content).find_last_of("\r\n") + 1);
    std::vector<std::pair<std::string, bool>> parsed;
    const std::string_view row = text.substr(0, parse_row(text, delimiter, parsed));
    if (!is_written_as(row, parsed)) {
      throw InputError(
          std::format("line {}: quotes do not enclose a cell of {}; quote the whole cell, and double the "
                      "quotes inside it",
                      line, quote(trim(row))));
    }
    Cells cells;
    for (const auto& cell : parsed) cells.push_back(replace_all(cell.first, "\r\n", "\n"));
    const auto blank = [](const std::string& cell) { return trim(cell).empty(); };
    if (!std::ranges::all_of(cells, blank)) visit(std::move(cells), line);
    advance(row.size());
  }
}

void read_parquet(std::string_view bytes, const std::function<void(Json)>& visit) {
  try {
    const auto input = std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes));
    const auto file = checked(parquet::arrow::OpenFile(input, arrow::default_memory_pool()));
    check_size(*file->parquet_reader()->metadata());
    file->set_batch_size(kBatchRows);
    const auto batches = checked(file->GetRecordBatchReader());
    std::int64_t unpacked = 0;  // dictionary encoding can hide a size from the metadata
    while (const auto batch = checked(batches->Next())) {
      unpacked += arrow::util::TotalBufferSize(*batch);
      if (std::cmp_greater(unpacked, kMaxDataBytes)) refuse_size();
      const auto rows = checked(batch->ToStructArray());
      check(rows->ValidateFull());
      for (std::int64_t i = 0; i < rows->length(); ++i) visit(to_json(*checked(rows->GetScalar(i))));
    }
  } catch (const parquet::ParquetException& error) {
    throw InputError(std::format("{:.300}", error.what()));
  }
}

}  // namespace circuitsweep
