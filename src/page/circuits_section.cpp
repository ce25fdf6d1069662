#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <ranges>

#include "base/random.h"
#include "base/text.h"
#include "page/circuit_figures.h"
#include "page/neuron_figures.h"
#include "page/numbers.h"
#include "page/sections.h"
#include "page/svg.h"
#include "results/folder.h"

// Shows each featured circuit: where its members are, how they are wired, and how its examples spread.
namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxCircuits = 16;
constexpr std::size_t kOpenCircuits = 2;
constexpr std::size_t kMaxDots = 200;
constexpr std::size_t kNamedRows = 3;

// Draws dots for the values at evenly spaced ranks, which include the extremes, and a box for the quartiles.
void draw_strip(Svg& svg, const Axis& axis, double y, std::vector<double> values, std::string_view ink) {
  std::ranges::sort(values);
  const auto quantile = [&](double fraction) {
    return axis(values[std::lround(fraction * static_cast<double>(values.size() - 1))]);
  };
  const std::size_t count = std::min(values.size(), kMaxDots);
  Random jitter(0);
  std::vector<Point> dots;
  dots.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    dots.push_back({quantile(static_cast<double>(i) / std::max(1.0, static_cast<double>(count) - 1)),
                    y + 24 * (jitter.uniform() - 0.5)});
  svg.dots(dots, 3, ink, 0.55);
  svg.box({quantile(0.25), y - 15}, {quantile(0.75) - quantile(0.25), 30}, {.stroke = kInk, .width = 0.8});
  svg.line({{quantile(0.5), y - 15}, {quantile(0.5), y + 15}}, {.stroke = kInk, .width = 2});
}

// The rows of the data on which the circuit differs most from the full circuit, counted from 1.
std::vector<std::int64_t> farthest_rows(const ExampleValues& values) {
  std::vector<std::pair<double, std::int64_t>> gaps;
  gaps.reserve(values.rows.size());
  for (std::size_t i = 0; i < values.rows.size(); ++i)
    gaps.emplace_back(-std::abs(values.raw[i] - values.full[i]), values.rows[i] + 1);
  std::ranges::sort(gaps);
  std::vector<std::int64_t> rows;
  for (const auto& [gap, row] : gaps) {
    if (rows.size() < kNamedRows && !std::ranges::contains(rows, row)) rows.push_back(row);
  }
  return rows;
}

Figure example_figure(const Row& row, const ExampleValues& values) {
  std::vector<double> gaps(values.raw.size());
  std::ranges::transform(values.raw, values.full, gaps.begin(), std::minus<>());
  using Strip = std::pair<const char*, const std::vector<double>*>;
  const std::array<Strip, 4> strips{{{"full", &values.full},
                                     {"circuit", &values.raw},
                                     {"empty", &values.empty},
                                     {"circuit − full", &gaps}}};
  Axis axis{.low = 0, .high = 0, .from = 80, .to = 350};
  for (const auto& [name, strip] : strips) {
    axis.low = std::min(axis.low, std::ranges::min(*strip));
    axis.high = std::max(axis.high, std::ranges::max(*strip));
  }
  const double margin = 0.03 * (axis.high - axis.low) + 1e-9;
  axis = {axis.low - margin, axis.high + margin, axis.from, axis.to};
  constexpr double kAxisY = 228;
  Svg svg(circuit_title(row), task_name(row) + ", " + field_text(row.intervention));
  for (const double tick : axis.ticks()) {
    svg.line({{axis(tick), 44}, {axis(tick), kAxisY}}, {.stroke = tick == 0 ? kFaint : kRule});
    svg.text({axis(tick), kAxisY + 10}, brief(tick));
  }
  for (std::size_t i = 0; i < strips.size(); ++i) {
    const double y = 67 + 46 * static_cast<double>(i);
    svg.text({axis.from - 6, y}, strips[i].first, {.anchor = "end"});
    draw_strip(svg, axis, y, *strips[i].second, i % 2 == 1 ? colour(i / 2) : kFaint);
  }
  svg.text({(axis.from + axis.to) / 2, kAxisY + 27}, field_text(row.metric) + " of each example");
  return {
      task_name(row) + " " + circuit_title(row) + " examples", svg.finish({axis.to + 12, kAxisY + 38}),
      std::format(
          "{} from {}, with quartiles. Farthest from the full circuit: rows {} of the data, counting from 1.",
          counted(gaps.size(), "example"), counted(row.seeds, "seed"), join(farthest_rows(values), ", "))};
}

Figures circuit_figures(const Row& row) {
  Figures figures;
  const std::vector<const SweepRow*> cells = cells_of(row);
  if (cells.empty()) return figures;
  const SweepRow& cell = *cells.front();
  if (const std::optional<StoredCircuit> stored = read_circuit(row, cell)) {
    figures.items = row.level == Level::Neuron ? neuron_figures(cell, *stored)
                                               : std::vector{head_map(cell, *stored), wiring(cell, *stored)};
  }
  const ExampleValues values = read_examples(row);
  if (!values.rows.empty()) figures.items.push_back(example_figure(row, values));
  return figures;
}

// Each experiment's first circuit comes first, then each experiment's second, and so on, so that the limit on
// their number leaves no experiment out.
Rows featured_circuits(const std::vector<Experiment>& experiments) {
  std::vector<std::pair<std::size_t, const Row*>> ordered;
  std::set<std::string> seen;  // a second metric shows the same circuit
  for (const Experiment& experiment : experiments) {
    if (experiment.row->is_on_control()) continue;
    std::size_t place = 0;
    for (const SeriesClaims& series : experiment.series) {
      const Row& row = series.featured().row();
      if (std::isnan(row.score.value) || row.run->random_methods.contains(row.circuit)) continue;
      if (seen.insert(series_key(row)).second) ordered.emplace_back(place++, &row);
    }
  }
  std::ranges::stable_sort(ordered, {}, [](const auto& it) { return it.first; });
  return ordered | std::views::values | std::ranges::to<Rows>();
}

}  // namespace

void add_circuits(Document& document, const std::vector<Experiment>& experiments) {
  const Rows rows = featured_circuits(experiments);
  std::size_t shown = 0;
  for (const Row* row : rows | std::views::take(kMaxCircuits)) {
    Figures figures = circuit_figures(*row);
    if (figures.items.empty()) continue;
    if (shown == 0) append(document, Heading{2, "Circuits and their examples"});
    append(document,
           Fold{.title = std::format("{}: {}, {} level", task_name(*row), circuit_title(*row),
                                     field_text(row->level)),
                .open = shown++ < kOpenCircuits},
           std::move(figures), FoldEnd{});
  }
  if (shown > 0) note_omitted(document, shown, rows.size(), "circuits", output::kArrays);
}

}  // namespace circuitsweep::page
