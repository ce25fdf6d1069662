#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "circuitsweep/circuit.h"
#include "stats/bootstrap.h"
#include "tables/csv.h"

// Output folders as the report sees them: their tables, and what the manifest adds.
namespace circuitsweep::page {

inline constexpr std::size_t kMaxTableBytes = 128'000'000;

struct Run;
using Columns = std::initializer_list<std::string_view>;

// A row of a table of docs/results.md. A column that the table lacks is empty.
class Row {
 public:
  using Header = std::map<std::string, std::size_t, std::less<>>;
  static std::shared_ptr<const Header> header_of(const Fields& names);

  Row(const Run& owner, std::shared_ptr<const Header> header, const Fields& fields);

  std::string operator[](std::string_view column) const { return std::string(field(column)); }
  double number(std::string_view column) const;        // NaN where it is empty
  Estimate estimate(const std::string& column) const;  // with the columns of its interval
  std::string key(Columns columns) const;              // equal where all those fields are

  bool has(std::string_view column) const { return header_->contains(column); }
  void set(const std::string& column, std::string_view text);  // which the table has

  const Run* run;

 private:
  std::string_view field(std::string_view column) const;

  std::shared_ptr<const Header> header_;
  // One string for the row takes a third of the memory of one for each field.
  std::string text_;
  std::vector<std::uint32_t> starts_;  // of each field, and then the end
};
using Rows = std::vector<const Row*>;

struct Run {
  std::filesystem::path folder;
  std::string name;

  std::string criterion = "score";
  double threshold = 0;
  double first_threshold = 0;
  bool first_was_default = false;
  std::map<std::string, Graph> graphs;  // by model
  std::set<std::string> control_datasets;
  std::set<std::string> random_methods;  // circuits ranked by random scores
  std::vector<Fields> provenance;        // what, and which

  std::vector<Row> sweep, summary, curves, baselines, minimality, differences, stability, overlap, transfer;
};
using Runs = std::deque<Run>;  // rows point to their run, which must not move

// Where folders use one name for different things, each gets its folder's name in brackets. Throws
// InputError.
Runs read_runs(std::span<const std::filesystem::path> folders);

Rows all_rows(const Runs& runs, std::vector<Row> Run::* table);

// Of a row of sweep.csv or summary.csv.
Level level_of(const Row& row);
const Graph* graph_of(const Row& row);    // none where the manifest has none
bool is_searched(const Row& row);         // its size is `smallest`
bool is_listed_size(const Row& row);      // not `smallest`, nor a fixed circuit
double size_fraction(const Row& row);     // of the graph's members, before pruning; NaN where that is unknown
std::string method_name(const Row& row);  // the circuit, with its ranking unless that is the default
std::string task_name(const Row& row);    // "gpt2 · ioi"

// Groups in the order of their first items.
template <class Item, class Key>
std::vector<std::vector<Item>> group_by(const std::vector<Item>& items, const Key& key) {
  std::unordered_map<std::string, std::size_t> places;
  std::vector<std::vector<Item>> groups;
  for (const Item& item : items) {
    const auto [place, added] = places.try_emplace(key(item), groups.size());
    if (added) groups.emplace_back();
    groups[place->second].push_back(item);
  }
  return groups;
}
std::vector<Rows> group_by(const Rows& rows, Columns columns);

// Finds rows by the key of some of their columns.
class RowIndex {
 public:
  RowIndex(const Rows& rows, Columns columns);

  const Rows& all(const std::string& key) const;
  const Row* first(const std::string& key) const;  // or none

 private:
  std::unordered_map<std::string, Rows> rows_;
};

}  // namespace circuitsweep::page
