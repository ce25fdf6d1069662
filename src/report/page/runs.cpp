#include "report/page/runs.h"

#include <fmt/format.h>

#include <charconv>
#include <limits>
#include <utility>

#include "base/text.h"
#include "circuit/select.h"
#include "circuit/size.h"
#include "circuitsweep/error.h"

namespace circuitsweep::page {
namespace {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

}  // namespace

const std::string& Row::operator[](std::string_view column) const {
  static const std::string kEmpty;
  const auto found = header->find(column);
  return found == header->end() ? kEmpty : fields[found->second];
}

double Row::number(std::string_view column) const {
  const std::string& text = (*this)[column];
  double value = kMissing;
  const char* end = text.data() + text.size();
  if (!text.empty() && std::from_chars(text.data(), end, value).ptr != end) {
    throw InputError(fmt::format("{}: a table has {} under `{}`, which is no number", run->folder.string(),
                                 quote(text), column));
  }
  return value;
}

Estimate Row::estimate(const std::string& column) const {
  const std::string stem = column == "score" ? "ci" : column == "home_score" ? "home" : column;
  return {number(column), number(stem + "_low"), number(stem + "_high")};
}

std::string Row::key(Columns columns) const {
  std::string joined;
  for (const std::string_view column : columns) joined.append((*this)[column]).push_back('\0');
  return joined;
}

std::vector<Row> rows_of(const Run& run, std::vector<Fields> table) {
  const auto header = std::make_shared<Row::Header>();
  for (std::size_t column = 0; column < table.front().size(); ++column)
    header->emplace(table.front()[column], column);
  std::vector<Row> rows;
  for (std::size_t row = 1; row < table.size(); ++row) rows.push_back({&run, header, std::move(table[row])});
  return rows;
}

Rows all_rows(const Runs& runs, std::vector<Row> Run::* table) {
  Rows rows;
  for (const Run& run : runs) {
    for (const Row& row : run.*table) rows.push_back(&row);
  }
  return rows;
}

Level level_of(const Row& row) { return row["level"] == "node" ? Level::Node : Level::Edge; }

const Graph* graph_of(const Row& row) {
  const auto found = row.run->graphs.find(row["model"]);
  return found == row.run->graphs.end() ? nullptr : &found->second;
}

bool is_searched(const Row& row) { return row["size"] == "smallest"; }

bool is_listed_size(const Row& row) { return !row["size"].empty() && !is_searched(row); }

double size_fraction(const Row& row) {
  const Graph* graph = graph_of(row);
  if (graph == nullptr) return kMissing;
  const std::size_t members = member_count(*graph, level_of(row));
  if (is_listed_size(row)) return Size::parse(row["size"], row.run->folder.string()).fraction(members);
  const char* held = level_of(row) == Level::Node ? "nodes" : "edges";
  return row.number(row["size"].empty() ? held : "count") / static_cast<double>(members);
}

std::string method_name(const Row& row) {
  const std::string& ranking = row["ranking"];
  return ranking.empty() || ranking == "absolute" ? row["circuit"] : row["circuit"] + ", " + ranking;
}

std::string task_name(const Row& row) { return row["model"] + " · " + row["dataset"]; }

std::vector<Rows> group_by(const Rows& rows, Columns columns) {
  return group_by(rows, [&](const Row* row) { return row->key(columns); });
}

RowIndex::RowIndex(const Rows& rows, Columns columns) {
  for (const Row* row : rows) rows_[row->key(columns)].push_back(row);
}

const Rows& RowIndex::all(const std::string& key) const {
  static const Rows kNone;
  const auto found = rows_.find(key);
  return found == rows_.end() ? kNone : found->second;
}

const Row* RowIndex::first(const std::string& key) const {
  const Rows& rows = all(key);
  return rows.empty() ? nullptr : rows.front();
}

}  // namespace circuitsweep::page
