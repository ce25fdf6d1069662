#include "report/display.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

namespace circuitsweep {
namespace {

constexpr std::size_t kShownRows = 200;

std::string rounded(const std::string& field, int decimals, int width = 0) {
  return field.empty() ? "" : fmt::format("{:{}.{}f}", std::strtod(field.c_str(), nullptr), width, decimals);
}

}  // namespace

void Display::add(const Fields& row) {
  if (rows_.size() < kShownRows) {
    rows_.push_back(row);
  } else {
    ++left_out_;
  }
}

const std::string& Display::field(const Fields& row, std::string_view column) const {
  return row.at(std::ranges::find(header_, column) - header_.begin());
}

Fields Display::result_fields(const Fields& row, std::string_view criterion) const {
  const auto value = [&](std::string_view column) { return rounded(field(row, column), 3, 6); };
  Fields fields{rounded(field(row, "nodes"), 0, 5), rounded(field(row, "edges"), 0, 6), value("raw"),
                value("score"),
                value("score").empty() ? "" : fmt::format("[{}, {}]", value("ci_low"), value("ci_high"))};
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
      if (!first.empty()) common.push_back(fmt::format("{}={}", column, first));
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
  if (left_out_ > 0) text += fmt::format("and {} more rows in summary.csv\n", left_out_);
  return text;
}

}  // namespace circuitsweep
