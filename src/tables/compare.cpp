#include "tables/compare.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <iterator>
#include <map>
#include <set>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "tables/rows.h"

namespace circuitsweep {
namespace {

bool agree(const std::string& first, const std::string& second, double tolerance) {
  if (first == second) return true;
  const std::optional<double> a = parse_number<double>(first);
  const std::optional<double> b = parse_number<double>(second);
  return a && b && std::isfinite(*a - *b) &&
         std::abs(*a - *b) <= tolerance * std::max({1.0, std::abs(*a), std::abs(*b)});
}

// New columns go last, so those up to this one are in the tables of every release.
constexpr std::string_view kLastRequiredColumn = "found_dataset";
// The verdicts of a table without this column were decided without regard to the number of distinct pairs.
constexpr std::string_view kColumnOfPresentVerdicts = "distinct";

// What a manifest says of how the cells were computed.
Json flat_settings(Json manifest) {
  for (const char* key : {"format", "outputs"}) manifest.erase(key);
  return manifest.flatten();
}

void check_labels(std::string_view file, const Fields& header, const Fields& labels) {
  if (!std::ranges::starts_with(header, labels))
    throw InputError(std::format("a {} must start with the columns {}", file, join(labels, ",")));
}

void check_sweep_header(const Fields& header) {
  check_labels(output::kSweep, header, column_names<CellLabels>());
  for (const std::string& name : column_names<SweepRow>()) {
    if (!std::ranges::contains(header, name)) throw InputError(std::format("has no column `{}`", name));
    if (name == kLastRequiredColumn) break;
  }
}

// Both tables start with the columns `names`, which are their labels. Labels stay text, so that files can be
// compared even if this version does not know their values.
std::vector<std::string> differing_rows(const Fields& names, const Fields& left_out,
                                        const std::vector<Fields>& first, const std::vector<Fields>& second,
                                        double tolerance) {
  const auto leading_labels = [&](const Fields& row) {
    return Fields(std::from_range, std::span(row).first(names.size()));
  };
  std::multimap<Fields, std::size_t> unmatched;
  for (std::size_t row = 1; row < second.size(); ++row) unmatched.emplace(leading_labels(second[row]), row);

  std::vector<std::string> lines;
  for (const Fields& row : std::span(first).subspan(1)) {
    const auto match = unmatched.extract(leading_labels(row));
    Fields changes;
    if (!match) changes.emplace_back("only in the first");
    for (std::size_t column = names.size(); match && column < row.size(); ++column) {
      if (std::ranges::contains(left_out, first.front()[column])) continue;
      const std::size_t other =
          std::ranges::find(second.front(), first.front()[column]) - second.front().begin();
      if (agree(row[column], second[match.mapped()][other], tolerance)) continue;
      changes.push_back(std::format("{} '{}' against '{}'", first.front()[column], row[column],
                                    second[match.mapped()][other]));
    }
    if (!changes.empty())
      lines.push_back(
          std::format("{}: {}", describe_labels(names, leading_labels(row)), join(changes, ", ")));
  }
  for (const auto& [labels, row] : unmatched)
    lines.push_back(describe_labels(names, labels) + ": only in the second");
  return lines;
}

}  // namespace

std::vector<Fields> read_sweep(const std::filesystem::path& folder) {
  std::vector<Fields> table = read_table(folder / output::kSweep);
  with_origin((folder / output::kSweep).string(), [&] {
    check_sweep_header(table.front());
    if (table.size() == 1 && read_maps(folder).size() == 1) throw InputError("has no cells");
  });
  return table;
}

std::vector<Fields> read_maps(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / output::kMapTable;
  if (!std::filesystem::exists(path)) return {column_names<MapRow>()};
  std::vector<Fields> table = read_table(path);
  with_origin(path.string(),
              [&] { check_labels(output::kMapTable, table.front(), column_names<MapLabels>()); });
  return table;
}

Fields columns_left_out(const Fields& first_header, const Fields& second_header) {
  Fields names;
  std::ranges::set_symmetric_difference(std::set(std::from_range, first_header),
                                        std::set(std::from_range, second_header), std::back_inserter(names));
  if (std::ranges::contains(names, kColumnOfPresentVerdicts)) {
    names.insert(names.end(),
                 {"verdict", "band", "capable", "ci_low", "ci_high", "score_vs_corrupt_low",
                  "score_vs_corrupt_high", "ratio_low", "ratio_high", "clean_low", "clean_high"});
  }
  return names;
}

std::vector<std::string> differing_settings(const Json& first, const Json& second) {
  std::map<std::string, std::array<std::string, 2>> values;  // by JSON pointer
  for (const int side : {0, 1}) {
    const Json flat = flat_settings(side == 0 ? first : second);
    for (const auto& [pointer, value] : flat.items())
      values[pointer][side] = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  std::vector<std::string> lines;
  const bool same_format = first.value("format", Json()) == second.value("format", Json());
  const auto shown = [](const std::string& value) { return value.empty() ? "absent" : value; };
  for (const auto& [pointer, both] : values) {
    if (!same_format && (both[0].empty() || both[1].empty())) continue;
    if (both[0] != both[1])
      lines.push_back(std::format("{}: {} against {}", pointer.substr(1), shown(both[0]), shown(both[1])));
  }
  return lines;
}

std::vector<std::string> differing_cells(const std::vector<Fields>& first, const std::vector<Fields>& second,
                                         double tolerance) {
  check_sweep_header(first.front());
  check_sweep_header(second.front());
  Fields left_out = columns_left_out(first.front(), second.front());
  left_out.emplace_back("dtype");  // It is a setting, and runs are compared to see what it changes.
  return differing_rows(column_names<CellLabels>(), left_out, first, second, tolerance);
}

std::vector<std::string> differing_map_cells(const std::vector<Fields>& first,
                                             const std::vector<Fields>& second, double tolerance) {
  return differing_rows(column_names<MapLabels>(), columns_left_out(first.front(), second.front()), first,
                        second, tolerance);
}

}  // namespace circuitsweep
