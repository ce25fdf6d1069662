#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/columns.h"
#include "circuitsweep/error.h"
#include "plan/labels.h"
#include "results/folder.h"

// Writes and reads the CSV files of an output folder, either as text or as typed rows (rows.h).
namespace circuitsweep {

// Puts an apostrophe before text that a spreadsheet would run as a formula. Reading leaves the apostrophe in
// place, because it cannot be told from an apostrophe that belongs to the text.
std::string guard_formula(std::string text);

std::string csv_line(const Fields& fields);

// The lines of a table, header first. Throws InputError, which names the file.
std::vector<Fields> read_table(const std::filesystem::path& path);
void read_table(const std::filesystem::path& path,
                const std::function<void(Fields header, std::size_t max_rows)>& visit_header,
                const std::function<void(Fields row)>& visit_row);

// Whether a field holds a user's text, and not a number or one of the program's words.
template <class T>
bool is_free_text(const T& value) {
  if constexpr (std::same_as<T, std::optional<MapPosition>>) {
    return value && std::holds_alternative<std::string>(*value);
  } else {
    return std::same_as<T, std::string>;
  }
}

template <class Row>
Fields fields_of(const Row& row) {
  static_assert(kHasEveryColumn<Row>, "each field of a row needs exactly one line in `columns`");
  Fields fields;
  fields.reserve(count_fields<Row>());
  row.columns([&](std::string_view, const auto& value) {
    fields.push_back(is_free_text(value) ? guard_formula(field_text(value)) : field_text(value));
  });
  return fields;
}

// A CSV file that is being made in memory.
template <class Row>
struct CsvText {
  std::string text = csv_line(column_names<Row>());

  void add(const Row& row) { text += csv_line(fields_of(row)); }
};

constexpr bool is_study_table(std::string_view file) {
  return file != output::kSweep && file != output::kSummary;
}

// The place of each of `names` in the file's header, or header.size() if it is missing. Throws InputError if
// a label is missing, or if sweep.csv or summary.csv has no `score` or no `verdict`.
std::vector<std::size_t> find_columns(std::string_view file, const Fields& header, const Fields& names);

// Reads the file Row::kFile of an output folder, which another release may have written. Unknown columns are
// ignored, a field whose column is missing keeps its default, and an absent study table has no rows.
// Throws InputError, which names the file and the column, and the row (from 1) if a field is malformed.
template <class Row>
std::vector<Row> read_rows(const std::filesystem::path& folder) {
  if (is_study_table(Row::kFile) && !std::filesystem::exists(folder / Row::kFile)) return {};
  std::vector<Row> rows;
  std::vector<std::size_t> places;
  const auto start = [&](const Fields& header, std::size_t max_rows) {
    places = find_columns(Row::kFile, header, column_names<Row>());
    rows.reserve(max_rows);
  };
  read_table(folder / Row::kFile, start, [&](const Fields& line) {
    auto next_place = places.begin();
    rows.emplace_back().columns([&]<class T>(std::string_view name, T& field) {
      const std::size_t place = *next_place++;
      if (place == line.size()) return;
      const std::string& text = line[place];
      std::optional<T> value = parse_field<T>(text);
      if (!value) {
        throw InputError(std::format("row {} has {} under `{}`, which is no {}", rows.size(), quote(text),
                                     name, std::is_arithmetic_v<T> ? "number" : "value of that column"));
      }
      field = std::move(*value);
    });
  });
  return rows;
}

}  // namespace circuitsweep
