#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <format>
#include <utility>

#include "circuitsweep/error.h"
#include "readers/fields.h"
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

Json json_of(const arrow::Scalar& scalar);

Json list_of(const arrow::Scalar& list) {
  const arrow::Array& items = *static_cast<const arrow::BaseListScalar&>(list).value;
  Json json = Json::array();
  for (std::int64_t i = 0; i < items.length(); ++i) json.push_back(json_of(*checked(items.GetScalar(i))));
  return json;
}

// pandas writes NaN for a missing value. JSON has no infinity, so that becomes text.
Json number_of(const std::string& text) {
  if (text == "nan" || text == "-nan") return nullptr;
  Json number = Json::parse(text, nullptr, false);
  return number.is_discarded() ? Json(text) : number;
}

Json json_of(const arrow::Scalar& scalar) {
  const arrow::Type::type type = scalar.type->id();
  if (!scalar.is_valid) return nullptr;
  if (const auto* bytes = dynamic_cast<const arrow::BaseBinaryScalar*>(&scalar)) return bytes->view();
  if (type == arrow::Type::BOOL) return static_cast<const arrow::BooleanScalar&>(scalar).value;
  if (arrow::is_numeric(type)) return number_of(scalar.ToString());
  if (type == arrow::Type::DICTIONARY)
    return json_of(*checked(static_cast<const arrow::DictionaryScalar&>(scalar).GetEncodedValue()));
  if (type == arrow::Type::EXTENSION)
    return json_of(*static_cast<const arrow::ExtensionScalar&>(scalar).value);
  if (arrow::is_list(type) || arrow::is_list_view(type)) return list_of(scalar);
  Json object = Json::object();
  if (type == arrow::Type::STRUCT) {
    const auto& fields = static_cast<const arrow::StructScalar&>(scalar).value;
    for (int i = 0; i < std::ssize(fields); ++i)
      add_column(object, scalar.type->field(i)->name(), json_of(*fields[i]));
  } else if (type == arrow::Type::MAP) {
    const auto& map = static_cast<const arrow::MapType&>(*scalar.type);
    for (const Json& entry : list_of(scalar))
      object[plain(entry.at(map.key_field()->name()))] = entry.at(map.item_field()->name());
  } else {
    return scalar.ToString();  // a decimal, a date, a time or a duration
  }
  return object;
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
      for (std::int64_t i = 0; i < rows->length(); ++i) visit(json_of(*checked(rows->GetScalar(i))));
    }
  } catch (const parquet::ParquetException& error) {
    throw InputError(std::format("{:.300}", error.what()));
  }
}

}  // namespace circuitsweep
