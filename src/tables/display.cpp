#include "tables/display.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <ranges>
#include <utility>

#include "tables/csv.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kShownRows = 200;
constexpr std::size_t kShownGrids = 24;
constexpr std::size_t kShownMapCells = 3;  // of each grid

// Rounds the number that summary.csv holds. Rounding the exact value instead could show 0.012 for a mean that
// is just below 0.0125, beside 0.0125 in the file.
std::string rounded(double value, int decimals = 3, int width = 6) {
  if (std::isnan(value)) return "";
  if (std::isinf(value)) return std::format("{:<{}}", value, width);
  return std::format("{:{}.{}f}", parse_number<double>(field_text(value)).value_or(value), width, decimals);
}

std::string interval_text(const Estimate& score) {
  return std::isnan(score.value) ? "" : std::format("[{}, {}]", rounded(score.low), rounded(score.high));
}

// Whether a column is shown as summary.csv has it.
bool is_setup(const std::string& name) {
  return std::ranges::contains(column_names<SummaryLabels>(), name) || name == "seeds" || name == "n" ||
         name == "threshold";
}

// The other columns of one row, each with its heading.
std::vector<std::pair<std::string_view, std::string>> outcome(const SummaryRow& row, Criterion criterion,
                                                              bool with_neurons) {
  std::vector<std::pair<std::string_view, std::string>> columns{{"nodes", rounded(row.nodes, 0, 5)},
                                                                {" edges", rounded(row.edges, 0)},
                                                                {"   raw", rounded(row.raw)},
                                                                {" score", rounded(row.score.value)},
                                                                {"95% interval", interval_text(row.score)}};
  if (with_neurons) columns.emplace(columns.begin() + 2, "neurons", rounded(row.neurons, 0, 7));
  if (criterion != Criterion::Score)
    columns.emplace_back(name_in(kCriteria, criterion), rounded(row.under(criterion).value));
  columns.emplace_back("verdict", field_text(row.verdict));
  const bool both = row.status != kOkStatus && !row.note.empty();
  columns.emplace_back("note", (row.status == kOkStatus ? "" : row.status) + (both ? "; " : "") + row.note);
  return columns;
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

void SummaryDisplay::add(std::size_t place, const SummaryRow& row) {
  ++total_;
  if (place >= kShownRows) return;
  rows_.resize(std::max(rows_.size(), place + 1));
  rows_[place] = row;
}

std::string SummaryDisplay::text(Criterion criterion) const {
  if (rows_.empty()) return {};
  const std::vector<Fields> lines(std::from_range, rows_ | std::views::transform(fields_of<SummaryRow>));
  Fields common;
  std::vector<Fields> table(rows_.size() + 1);  // with the headings first
  for (const auto& [column, name] : std::views::enumerate(column_names<SummaryRow>())) {
    if (!is_setup(name)) continue;
    const std::string& first = lines.front()[column];
    if (std::ranges::all_of(lines, [&](const Fields& line) { return line[column] == first; })) {
      if (!first.empty()) common.push_back(std::format("{}={}", name, first));
      continue;
    }
    table.front().push_back(name);
    for (const auto& [i, line] : std::views::enumerate(lines)) table[i + 1].push_back(line[column]);
  }
  const bool with_neurons = std::ranges::contains(rows_, Level::Neuron, &SummaryRow::level);
  for (const auto& [i, row] : std::views::enumerate(rows_)) {
    for (const auto& [heading, field] : outcome(row, criterion, with_neurons)) {
      if (i == 0) table.front().emplace_back(heading);
      table[i + 1].push_back(field);
    }
  }
  const auto has_no_note = [](const Fields& line) { return line.back().empty(); };
  if (std::ranges::all_of(table | std::views::drop(1), has_no_note)) table.front().pop_back();
  std::string text = aligned({common}) + '\n' + aligned(table);
  if (total_ > rows_.size())
    text += std::format("and {} more rows in {}\n", total_ - rows_.size(), SummaryRow::kFile);
  return text;
}

void MapDisplay::add(std::span<const MapRow> grid) {
  if (++grids_ > kShownGrids) return;
  const MapRow& first = grid.front();
  const std::string heading =
      std::format("model={} dataset={} seed={} metric={} n={}", first.model, first.dataset, first.seed,
                  field_text(first.metric), first.examples);
  auto table = std::ranges::find(tables_, heading, &Table::heading);
  if (table == tables_.end()) {
    table = tables_.insert(
        table, {.heading = heading,
                .clean = first.clean,
                .corrupt = first.corrupt,
                .note = first.note,
                .lines = {{"map", "layer", "head", "position", "token", " score", "95% interval"}}});
  }
  std::vector<const MapRow*> scored;
  for (const MapRow& row : grid) {
    if (!std::isnan(row.score.value)) scored.push_back(&row);
  }
  if (scored.empty()) table->lines.push_back({field_text(first.map), "", "", "", "", "", first.status});
  std::ranges::stable_sort(scored, std::greater(),
                           [](const MapRow* row) { return std::abs(row->score.value); });
  // A name and a number can stand for the same position, whose cell is then shown once.
  const auto same_slice = [](const MapRow* a, const MapRow* b) {
    return a->layer == b->layer && a->head == b->head && a->token == b->token &&
           interval_text(a->score) == interval_text(b->score);
  };
  for (const auto same : scored | std::views::chunk_by(same_slice) | std::views::take(kShownMapCells)) {
    const MapRow* row = same.front();
    table->lines.push_back({field_text(row->map), field_text(row->layer), field_text(row->head),
                            field_text(row->position), row->token.empty() ? "" : quote(row->token),
                            rounded(row->score.value), interval_text(row->score)});
  }
}

std::string MapDisplay::text() const {
  std::string text;
  for (const auto& [heading, clean, corrupt, note, lines] : tables_) {
    const std::string runs =
        std::isnan(clean) ? ""
                          : std::format(" clean={} corrupt={}", rounded(clean, 3, 1), rounded(corrupt, 3, 1));
    text += std::format("{}{}\n{}", text.empty() ? "" : "\n",
                        aligned({{"The strongest cells of each map:", heading + runs}}), aligned(lines));
    if (!note.empty()) text += std::format("note: {}\n", note);
  }
  if (grids_ > kShownGrids)
    text += std::format("and {} more maps in {}\n", grids_ - kShownGrids, MapRow::kFile);
  return text;
}

}  // namespace circuitsweep
