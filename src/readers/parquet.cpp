#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <format>
#include <utility>

#include "circuitsweep/error.h"
#include "readers/records.h"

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

void read_parquet(std::string_view bytes, const std::function<void(Json)>& visit) {
  try {
    const auto input = std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes));
    const auto file = checked(parquet::arrow::OpenFile(input, arrow::default_memory_pool()));
    check_size(*file->parquet_reader()->metadata());
    file->set_batch_size(kBatchRows);
    const auto batches = checked(file->GetRecordBatchReader());
    std::int64_t unpacked = 0;  // Dictionary encoding can hide the true size from the metadata.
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
