#include "readers/records.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>
#include <utility>

#include "base/files.h"
#include "base/python_json.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "readers/csv.h"
#include "readers/fields.h"
#include "readers/row_errors.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

constexpr int kMaxTitleLines = 20;
constexpr std::size_t kCellsOfAPair = 4;  // two prompts and two answers
constexpr std::string_view kDelimiters = ",\t;|";

// Receives a record. A function makes it, so that an error there marks only that row as bad.
using Emit = std::function<void(std::int64_t line, const std::function<Record()>& make)>;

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
                                 count_line_breaks(bytes.substr(0, valid)) + 1));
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

// The rows of the lines above the header, by the line on which they start.
std::map<std::int64_t, Cells> title_rows(std::string_view titles, char delimiter) {
  std::map<std::int64_t, Cells> rows;
  try {
    read_csv(titles, delimiter, 1, [&](Cells cells, std::int64_t line) { rows[line] = std::move(cells); });
  } catch (const InputError&) {
    // A title may quote as it likes, so each line is then taken alone.
    for (std::int64_t line = 1; !titles.empty(); ++line)
      rows[line] = split_line(take_line(titles), delimiter);
  }
  return rows;
}

// Refuses a line above the header that fills too many cells to be a title: enough for a pair, or most of a
// row that is as wide as the table.
void check_titles(std::string_view titles, char delimiter, Cells columns) {
  while (columns.back().empty()) columns.pop_back();
  for (const auto& [line, cells] : title_rows(titles, delimiter)) {
    const std::size_t filled =
        std::ranges::count_if(cells, [](const std::string& cell) { return !trim(cell).empty(); });
    const bool mostly_filled = cells.size() >= columns.size() && 2 * filled > columns.size() && filled >= 2;
    if (!mostly_filled && filled < kCellsOfAPair) continue;
    throw InputError(std::format(
        "line {} looks like a row, but is above the header; move the header to the top, or remove the line",
        line));
  }
}

[[noreturn]] void refuse_header(std::string_view text, const CsvHeader& header) {
  const std::string_view line = take_line(text = trim(text));
  Cells cells;
  for (const char delimiter : kDelimiters)
    cells = std::ranges::max(cells, split_line(line, delimiter), {}, &Cells::size);
  throw InputError(
      std::format("no header with a column `{}`; the first line has {:.1000}. Name the prompts' columns, as "
                  "in `columns: {{clean: NAME, corrupted: NAME}}`",
                  join(header.any_of, "` or `"), join(cells | std::views::transform(quote), ", ")));
}

// Finds the header below any title lines, and takes the delimiter that splits the header into known columns.
CsvLayout find_layout(std::string_view text, const CsvHeader& header, char usual_delimiter) {
  const auto known = [&](const std::string& cell) {
    return std::ranges::contains(header.any_of, column_key(cell));
  };
  std::string_view rest = text;
  for (int line = 1; line <= kMaxTitleLines + 1 && !rest.empty(); ++line) {
    const std::string_view titles = text.substr(0, text.size() - rest.size());
    const std::string_view candidate = take_line(rest);
    for (const char delimiter : kDelimiters) {
      const Cells cells = split_line(candidate, delimiter);
      if (cells.size() < 2 || std::ranges::none_of(cells, known)) continue;
      check_titles(titles, delimiter, cells);
      return {.columns = cells, .delimiter = delimiter, .body = rest, .line = line + 1};
    }
  }
  if (!header.if_missing.empty())
    return {.columns = header.if_missing, .delimiter = usual_delimiter, .body = text, .line = 1};
  refuse_header(text, header);
}

Record csv_record(const Cells& columns, const Cells& keys, Cells& cells) {
  while (cells.size() > columns.size() && cells.back().empty()) cells.pop_back();
  if (cells.size() > columns.size()) {
    throw InputError(std::format("{} cells for {} columns; a cell that holds the delimiter needs quotes",
                                 cells.size(), columns.size()));
  }
  const auto padded = [](const std::string& cell) { return cell.starts_with(' '); };
  // After a space, a cell's quotes would be read as text too.
  const auto quoted = [](const std::string& cell) { return cell.starts_with(" \"") && cell.ends_with('"'); };
  if (std::all_of(cells.begin() + 1, cells.end(), padded) &&
      (std::all_of(columns.begin() + 1, columns.end(), padded) || std::ranges::any_of(cells, quoted))) {
    throw InputError(std::string(kPaddedRow));
  }
  cells.resize(columns.size());
  Record record{.fields = Json::object(),
                .from_csv = true,
                .padded = std::all_of(cells.begin() + 1, cells.end(),
                                      [&](const std::string& cell) { return cell.empty() || padded(cell); })};
  for (auto [key, cell] : std::views::zip(keys, cells))
    add_column(record.fields, key, cell.empty() ? Json() : Json(std::move(cell)));
  return record;
}

void emit_csv(std::string_view text, const CsvHeader& header, char usual_delimiter, const Emit& emit) {
  const CsvLayout layout = find_layout(text, header, usual_delimiter);
  const Cells keys(std::from_range, layout.columns | std::views::transform(column_key));
  read_csv(layout.body, layout.delimiter, layout.line, [&](Cells cells, std::int64_t line) {
    if (cells != layout.columns) emit(line, [&] { return csv_record(layout.columns, keys, cells); });
  });
}

Record json_record(Json row) {
  if (!row.is_object()) throw InputError(std::format("a row must be an object, not {}", row.type_name()));
  Json fields = Json::object();
  for (const auto& [name, value] : row.items()) add_column(fields, column_key(name), std::move(value));
  return {.fields = std::move(fields)};
}

void emit_lines(std::string_view text, const Emit& emit) {
  for (std::int64_t line = 1; !text.empty(); ++line) {
    const std::string_view row = trim(take_line(text));
    if (!row.empty())
      emit(line, [&] { return json_record(parse_json(without_bare_words(std::string(row)), "the line")); });
  }
}

// How many tokens auto-circuit's file gives each prompt: it labels them all, or names the last `end`.
Json labelled_tokens(const Json& document) {
  if (document.contains("seq_labels") && document["seq_labels"].is_array())
    return document["seq_labels"].size();
  const Json::json_pointer end("/word_idxs/end");
  return document.contains(end) && document[end].is_number_unsigned()
             ? Json(document[end].get<std::size_t>() + 1)
             : Json();
}

// Reads a list of rows, or auto-circuit's object, which has rows in `prompts` and positions in `word_idxs`.
void emit_document(Json document, const Emit& emit) {
  const Json positions = document.is_object() ? document.value("word_idxs", Json()) : Json();
  const Json tokens = labelled_tokens(document);
  Json rows = document.contains("prompts") ? std::move(document["prompts"]) : std::move(document);
  if (rows.is_object()) rows = Json::array({rows});
  if (!rows.is_array()) throw InputError("expected a list of rows");
  for (Json& row : rows) {
    const bool shares_positions =
        row.is_object() && !positions.is_null() && row.emplace("positions", positions).second;
    emit(0, [&] {
      Record record = json_record(std::move(row));
      if (shares_positions && tokens.is_number()) record.labelled_tokens = tokens.get<int>();
      return record;
    });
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
    emit_document(parse_json(without_bare_words(std::string(text)), "the file"), emit);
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

std::vector<Row> read_records(const std::filesystem::path& path, const CsvHeader& header, bool keep_bad,
                              const std::function<std::optional<Row>(const Record&)>& to_row) {
  const std::string bytes = read_file(path, kMaxDataBytes);
  const std::string extension = lower_case(path.extension().string());
  const bool csv = extension == ".csv" || extension == ".tsv" || extension == ".txt";
  std::vector<Row> rows;
  RowErrors errors;
  std::int64_t count = 0;
  const Emit emit = [&](std::int64_t line, const std::function<Record()>& make) {
    if (count == kMaxRows) refuse_rows();
    std::optional<Row> row;
    try {
      Record record = make();
      record.index = count;
      row = to_row(record);
    } catch (const InputError& error) {
      errors.add(count, record_origin(path, count, line), error.what());
      if (keep_bad) row = Row{.fault = fault_of(error)};
    }
    if (row) {
      row->record = count;
      row->line = line;
      rows.push_back(std::move(*row));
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
      read_parquet(bytes, [&](Json row) { emit(0, [&] { return json_record(std::move(row)); }); });
    } else {
      throw InputError("the name must end in .csv, .tsv, .json, .jsonl or .parquet");
    }
    if (count == 0) throw InputError("no rows");
  });
  const bool has_good_rows = std::cmp_less(errors.size(), count);
  if (!keep_bad || !has_good_rows) errors.throw_if_any(path.string(), has_good_rows);
  return rows;
}

}  // namespace circuitsweep
