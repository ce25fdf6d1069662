#include "tables/compare.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <map>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "plan/labels.h"

namespace circuitsweep {
namespace {

bool agree(const std::string& first, const std::string& second, double tolerance) {
  if (first == second) return true;
  const std::optional<double> a = parse_number<double>(first);
  const std::optional<double> b = parse_number<double>(second);
  return a && b && std::isfinite(*a - *b) &&
         std::abs(*a - *b) <= tolerance * std::max({1.0, std::abs(*a), std::abs(*b)});
}

constexpr std::size_t kLabelCount = count_fields<CellLabels>();

// The labels stay as text, so that files can be compared even if this version does not know their values.
Fields leading_labels(const Fields& row) { return {row.begin(), row.begin() + kLabelCount}; }

void check_header(const Fields& header) {
  const Fields names = column_names<CellLabels>();
  if (!std::ranges::starts_with(header, names))
    throw InputError(std::format("a sweep.csv must start with the columns {}", join(names, ",")));
}

}  // namespace

std::vector<std::string> differing_settings(const Json& first, const Json& second) {
  std::map<std::string, std::array<std::string, 2>> values;  // by JSON pointer
  for (const int side : {0, 1}) {
    const Json flat = (side == 0 ? first : second).flatten();
    for (const auto& [pointer, value] : flat.items())
      values[pointer][side] = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  std::vector<std::string> lines;
  const auto shown = [](const std::string& value) { return value.empty() ? "absent" : value; };
  for (const auto& [pointer, both] : values) {
    if (both[0] != both[1])
      lines.push_back(std::format("{}: {} against {}", pointer.substr(1), shown(both[0]), shown(both[1])));
  }
  return lines;
}

std::vector<std::string> differing_cells(const std::vector<Fields>& first, const std::vector<Fields>& second,
                                         double tolerance) {
  check_header(first.front());
  check_header(second.front());
  std::map<Fields, std::size_t> unmatched;
  for (std::size_t row = 1; row < second.size(); ++row) unmatched[leading_labels(second[row])] = row;

  std::vector<std::string> lines;
  for (const Fields& row : std::span(first).subspan(1)) {
    const auto match = unmatched.extract(leading_labels(row));
    Fields changes;
    if (!match) changes.emplace_back("only in the first");
    for (std::size_t column = kLabelCount; match && column < row.size(); ++column) {
      const std::size_t other =
          std::ranges::find(second.front(), first.front()[column]) - second.front().begin();
      if (other == second.front().size() || agree(row[column], second[match.mapped()][other], tolerance))
        continue;
      changes.push_back(std::format("{} '{}' against '{}'", first.front()[column], row[column],
                                    second[match.mapped()][other]));
    }
    if (!changes.empty())
      lines.push_back(std::format("{}: {}", describe_labels(leading_labels(row)), join(changes, ", ")));
  }
  for (const auto& [labels, row] : unmatched)
    lines.push_back(describe_labels(labels) + ": only in the second");
  return lines;
}

}  // namespace circuitsweep
