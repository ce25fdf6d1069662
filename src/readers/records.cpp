#include "readers/records.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "base/files.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "readers/csv.h"
#include "readers/fields.h"
#include "readers/row_errors.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

constexpr int kMaxTitleLines = 20;

// Receives a record. A function makes its fields, so that an error in them marks only that row as bad.
using Emit = std::function<void(std::int64_t line, const std::function<Json()>& fields)>;

std::string_view take_line(std::string_view& text) {
  const std::string_view line(text.begin(),
                              std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  return line;
}

std::string_view as_text(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  if (const std::size_t valid = std::min(valid_utf8_prefix(bytes), bytes.find('\0')); valid < bytes.size()) {
    throw InputError(std::format("line {} is not UTF-8 text; save the file as UTF-8",
                                 std::ranges::count(bytes.substr(0, valid), '\n') + 1));
  }
  return bytes;
}

struct CsvLayout {
  Cells columns;
  char delimiter;
  std::string_view body;
  std::int64_t line;  // The line on which the body starts.
};

Cells split_line(std::string_view line, char delimiter) {
  Cells cells;
  try {
    read_csv(line, delimiter, 1, [&](Cells row, std::int64_t) { cells = std::move(row); });
  } catch (const InputError&) {
    return {};  // The line may be quoted for another delimiter.
  }
  return cells;
}

// Finds the header below any title lines, and takes the delimiter that splits the header into known columns.
CsvLayout find_layout(std::string_view text, const CsvHeader& header, char usual_delimiter) {
  const auto known = [&](const std::string& cell) {
    return std::ranges::contains(header.any_of, column_key(cell));
  };
  std::string_view rest = text;
  for (int line = 1; line <= kMaxTitleLines + 1 && !rest.empty(); ++line) {
    const std::string_view candidate = take_line(rest);
    for (const char delimiter : {',', '\t', ';', '|'}) {
      const Cells cells = split_line(candidate, delimiter);
      if (cells.size() > 1 && std::ranges::any_of(cells, known))
        return {.columns = cells, .delimiter = delimiter, .body = rest, .line = line + 1};
    }
  }
  if (!header.if_missing.empty())
    return {.columns = header.if_missing, .delimiter = usual_delimiter, .body = text, .line = 1};
  throw InputError(
      std::format("no header with a column `{}`; the first line is {}. `columns` maps other names",
                  join(header.any_of, "` or `"), quote(take_line(text))));
}

Json csv_fields(const Cells& columns, const Cells& keys, Cells& cells) {
  while (cells.size() > columns.size() && cells.back().empty()) cells.pop_back();
  if (cells.size() > columns.size()) {
    throw InputError(std::format("{} cells for {} columns; a cell that holds the delimiter needs quotes",
                                 cells.size(), columns.size()));
  }
  const auto padded = [](const std::string& cell) { return cell.starts_with(' '); };
  if (std::all_of(columns.begin() + 1, columns.end(), padded) &&
      std::all_of(cells.begin() + 1, cells.end(), padded)) {
    throw InputError(
        "a space follows every delimiter, and would become part of the text; remove the padding");
  }
  cells.resize(columns.size());
  Json fields = Json::object();
  for (auto [key, cell] : std::views::zip(keys, cells))
    fields[key] = cell.empty() ? Json() : Json(std::move(cell));
  return fields;
}

void emit_csv(std::string_view text, const CsvHeader& header, char usual_delimiter, const Emit& emit) {
  const CsvLayout layout = find_layout(text, header, usual_delimiter);
  const Cells keys(std::from_range, layout.columns | std::views::transform(column_key));
  Cells named = keys;
  std::erase(named, "");
  std::ranges::sort(named);
  if (const auto twice = std::ranges::adjacent_find(named); twice != named.end())
    throw InputError(std::format("two columns are called {}", quote(*twice)));
  read_csv(layout.body, layout.delimiter, layout.line, [&](Cells cells, std::int64_t line) {
    if (cells != layout.columns) emit(line, [&] { return csv_fields(layout.columns, keys, cells); });
  });
}

Json with_column_keys(Json row) {
  if (!row.is_object()) throw InputError(std::format("a row must be an object, not {}", row.type_name()));
  Json fields = Json::object();
  for (const auto& [name, value] : row.items()) {
    if (!fields.emplace(column_key(name), std::move(value)).second)
      throw InputError(std::format("two columns are called {}", quote(column_key(name))));
  }
  return fields;
}

void emit_lines(std::string_view text, const Emit& emit) {
  for (std::int64_t line = 1; !text.empty(); ++line) {
    const std::string_view row = trim(take_line(text));
    if (!row.empty()) emit(line, [&] { return with_column_keys(parse_json(row, "the line")); });
  }
}

// Reads a list of rows, or auto-circuit's object, which has rows in `prompts` and positions in `word_idxs`.
void emit_document(Json document, const Emit& emit) {
  const Json positions = document.is_object() ? document.value("word_idxs", Json()) : Json();
  Json rows = document.contains("prompts") ? std::move(document["prompts"]) : std::move(document);
  if (rows.is_object()) rows = Json::array({rows});
  if (!rows.is_array()) throw InputError("expected a list of rows");
  for (Json& row : rows) {
    if (row.is_object() && !positions.is_null()) row.emplace("positions", positions);
    emit(0, [&] { return with_column_keys(std::move(row)); });
  }
}

// JSON and JSON Lines are often saved under each other's extension, so the text decides the format.
void emit_json(std::string_view text, const Emit& emit) {
  std::string_view rest = trim(text);
  const std::string_view first = trim(take_line(rest));
  const bool lines = first.starts_with('{') && first.size() > 1 && trim(rest).starts_with('{') &&
                     !first.ends_with('[') && !first.ends_with(',');
  if (lines) {
    emit_lines(text, emit);
  } else if (!first.empty()) {
    emit_document(parse_json(text, "the file"), emit);
  }
}

[[noreturn]] void refuse_rows() { throw InputError(std::format("more than the limit of {} rows", kMaxRows)); }

// Refuses a file that plainly has too many rows, because parsing up to the limit would take a gigabyte.
std::string_view within_row_limit(std::string_view text,
                                  const std::function<bool(std::string_view line)>& starts_row) {
  std::size_t rows = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (starts_row(take_line(rest)) && ++rows > kMaxRows + kMaxTitleLines + 1) refuse_rows();
  }
  return text;
}

}  // namespace

std::string record_origin(const std::filesystem::path& path, std::int64_t index, std::int64_t line) {
  return std::format("{}, {} {}", path.filename().string(), line > 0 ? "line" : "row",
                     line > 0 ? line : index + 1);
}

void for_each_record(const std::filesystem::path& path, const CsvHeader& header,
                     const std::function<void(const Record&)>& visit) {
  const std::string bytes = read_file(path, kMaxDataBytes);
  const std::string extension = lower_case(path.extension().string());
  const bool csv = extension == ".csv" || extension == ".tsv" || extension == ".txt";
  RowErrors errors;
  std::int64_t count = 0;
  const Emit emit = [&](std::int64_t line, const std::function<Json()>& fields) {
    if (count == kMaxRows) refuse_rows();
    try {
      visit({.fields = fields(), .from_csv = csv, .index = count, .line = line});
    } catch (const InputError& error) {
      errors.add(count, [&] { return record_origin(path, count, line) + ": " + error.what(); });
    }
    ++count;
  };
  const auto starts_json_row = [](std::string_view line) { return line.starts_with('{'); };
  const auto starts_csv_row = [quoted = false](std::string_view line) mutable {
    const bool was_quoted = std::exchange(quoted, quoted != (std::ranges::count(line, '"') % 2 == 1));
    return !was_quoted && line.find_first_not_of(" \t\r,;|") != std::string_view::npos;
  };
  with_origin(path.string(), [&] {
    if (csv) {
      emit_csv(within_row_limit(as_text(bytes), starts_csv_row), header, extension == ".csv" ? ',' : '\t',
               emit);
    } else if (extension == ".json" || extension == ".jsonl" || extension == ".ndjson") {
      emit_json(within_row_limit(as_text(bytes), starts_json_row), emit);
    } else if (extension == ".parquet") {
      read_parquet(bytes, [&](Json row) { emit(0, [&] { return with_column_keys(std::move(row)); }); });
    } else {
      throw InputError("the name must end in .csv, .tsv, .json, .jsonl or .parquet");
    }
    if (count == 0) throw InputError("no rows");
  });
  errors.throw_if_any(path.string());
}

}  // namespace circuitsweep
