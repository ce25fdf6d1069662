#include "readers/csv.h"

#include <algorithm>
#include <format>
#include <utility>

#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

// Moves the first cell of `text` to `cell`, and leaves the delimiter or line break that follows it. Returns
// false if an opening quote is not closed, or is closed before the cell ends.
bool take_cell(std::string_view& text, char delimiter, std::string& cell) {
  int runs = 0;  // Each doubled quote ends a quoted run of text and starts the next run.
  for (; text.starts_with('"'); ++runs) {
    const std::size_t close = text.find('"', 1);
    if (close == std::string_view::npos) {
      text.remove_prefix(text.size());
      return false;
    }
    cell.append(runs > 0 ? "\"" : "").append(replace_all(text.substr(1, close - 1), "\r\n", "\n"));
    text.remove_prefix(close + 1);
  }
  const auto ends_cell = [&](char c) { return c == delimiter || c == '\r' || c == '\n'; };
  const std::string_view unquoted(text.begin(), std::ranges::find_if(text, ends_cell));
  cell += unquoted;
  text.remove_prefix(unquoted.size());
  return runs == 0 || unquoted.empty();
}

}  // namespace

std::int64_t count_line_breaks(std::string_view text) {
  std::int64_t breaks = std::ranges::count(text, '\n');
  for (std::size_t at = 0; (at = text.find('\r', at)) != std::string_view::npos;) {
    if (!text.substr(++at).starts_with('\n')) ++breaks;
  }
  return breaks;
}

void read_csv(std::string_view text, char delimiter, std::int64_t line,
              const std::function<void(Cells, std::int64_t)>& visit) {
  const auto advance = [&](std::size_t bytes) {
    line += count_line_breaks(text.substr(0, bytes));
    text.remove_prefix(bytes);
  };
  for (std::size_t content = 0; (content = text.find_first_not_of(" \t\r\n")) != std::string_view::npos;) {
    advance(text.substr(0, content).find_last_of("\r\n") + 1);  // Skips blank lines, but not a row's padding.
    Cells cells;
    std::string_view rest = text;
    bool well_quoted = take_cell(rest, delimiter, cells.emplace_back());
    while (rest.starts_with(delimiter)) {
      rest.remove_prefix(1);
      well_quoted &= take_cell(rest, delimiter, cells.emplace_back());
    }
    const std::string_view row = text.substr(0, text.size() - rest.size());
    if (!well_quoted) {
      throw InputError(
          std::format("line {}: quotes do not enclose a cell of {}; quote the whole cell, and double the "
                      "quotes inside it",
                      line, quote(trim(row))));
    }
    const auto blank = [](const std::string& cell) { return trim(cell).empty(); };
    if (!std::ranges::all_of(cells, blank)) visit(std::move(cells), line);
    advance(row.size());
  }
}

}  // namespace circuitsweep
