#include "page/runs.h"

#include <format>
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

std::shared_ptr<const Row::Header> Row::header_of(const Fields& names) {
  auto header = std::make_shared<Header>();
  for (std::size_t column = 0; column < names.size(); ++column) header->emplace(names[column], column);
  return header;
}

Row::Row(const Run& owner, std::shared_ptr<const Header> header, const Fields& fields)
    : run(&owner), header_(std::move(header)), starts_(fields.size() + 1) {
  for (std::size_t i = 0; i < fields.size(); ++i)
    starts_[i + 1] = starts_[i] + static_cast<std::uint32_t>(fields[i].size());
  text_.reserve(starts_.back());
  for (const std::string& text : fields) text_ += text;
}

std::string_view Row::field(std::string_view column) const {
  const auto found = header_->find(column);
  if (found == header_->end()) return {};
  const std::size_t start = starts_[found->second];
  return std::string_view(text_).substr(start, starts_[found->second + 1] - start);
}

void Row::set(const std::string& column, std::string_view text) {
  const std::size_t place = header_->at(column);
  const std::uint32_t length = starts_[place + 1] - starts_[place];
  text_.replace(starts_[place], length, text);
  for (std::uint32_t& start : std::span(starts_).subspan(place + 1))
    start = start - length + static_cast<std::uint32_t>(text.size());
}

double Row::number(std::string_view column) const {
  const std::string_view text = field(column);
  if (text.empty()) return kMissing;
  if (const std::optional<double> value = parse_number<double>(text)) return *value;
  throw InputError(std::format("{}: a table has {} under `{}`, which is no number", run->folder.string(),
                               quote(text), column));
}

Estimate Row::estimate(const std::string& column) const {
  const std::string stem = column == "score" ? "ci" : column == "home_score" ? "home" : column;
  return {number(column), number(stem + "_low"), number(stem + "_high")};
}

std::string Row::key(Columns columns) const {
  std::string joined;
  for (const std::string_view column : columns) joined.append(field(column)).push_back('\0');
  return joined;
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
  const std::string ranking = row["ranking"];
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
