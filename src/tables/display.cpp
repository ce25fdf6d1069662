#include "tables/display.h"

#include <algorithm>
#include <format>

#include "base/text.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kShownRows = 200;

std::string rounded(const std::string& field, int decimals, int width = 0) {
  const std::optional<double> value = parse_number<double>(field);
  return value ? std::format("{:{}.{}f}", *value, width, decimals) : "";
}

}  // namespace

std::size_t characters(std::string_view text) { return std::ranges::count_if(text, starts_character); }

std::string aligned(const std::vector<Fields>& rows) {
  std::vector<std::size_t> widths;
  for (const Fields& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], characters(row[i]));
  }
  std::string text;
  for (const Fields& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(widths[i] - characters(row[i]) + 2, ' ');
    std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

void Display::add(std::size_t place, const Fields& row) {
  ++total_;
  if (place >= kShownRows) return;
  rows_.resize(std::max(rows_.size(), place + 1));
  rows_[place] = row;
}

const std::string& Display::field(const Fields& row, std::string_view column) const {
  return row.at(std::ranges::find(header_, column) - header_.begin());
}

Fields Display::result_fields(const Fields& row, std::string_view criterion) const {
  const auto value = [&](std::string_view column) { return rounded(field(row, column), 3, 6); };
  Fields fields{rounded(field(row, "nodes"), 0, 5), rounded(field(row, "edges"), 0, 6), value("raw"),
                value("score"),
                value("score").empty() ? "" : std::format("[{}, {}]", value("ci_low"), value("ci_high"))};
  if (criterion != "score") fields.push_back(value(criterion));
  fields.push_back(field(row, "status") == "ok" ? field(row, "verdict") : field(row, "status"));
  return fields;
}

std::string Display::text(std::string_view criterion) const {
  if (rows_.empty()) return {};
  Fields common;
  std::vector<Fields> table(rows_.size() + 1);
  for (const char* column : {"model", "dataset", "circuit", "level", "ranking", "size", "intervention",
                             "metric", "seeds", "n", "threshold"}) {
    const std::string& first = field(rows_.front(), column);
    if (std::ranges::all_of(rows_, [&](const Fields& row) { return field(row, column) == first; })) {
      if (!first.empty()) common.push_back(std::format("{}={}", column, first));
      continue;
    }
    table.front().emplace_back(column);
    for (std::size_t i = 0; i < rows_.size(); ++i) table[i + 1].push_back(field(rows_[i], column));
  }
  table.front().insert(table.front().end(), {"nodes", " edges", "   raw", " score", "95% interval"});
  if (criterion != "score") table.front().emplace_back(criterion);
  table.front().emplace_back("verdict");
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    for (const std::string& text : result_fields(rows_[i], criterion)) table[i + 1].push_back(text);
  }
  std::string text = aligned({common}) + '\n' + aligned(table);
  if (total_ > rows_.size()) text += std::format("and {} more rows in summary.csv\n", total_ - rows_.size());
  return text;
}

}  // namespace circuitsweep
