
#include <algorithm>
#include <array>
#include <cmath>
#include <format>

#include "base/random.h"
#include "base/text.h"
#include "page/drawing.h"
#include "page/sections.h"
#include "page/svg.h"
#include "page/words.h"

// The featured circuits, one by one: where they are, how they are wired, and how their examples spread.
namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxPortraits = 16;
constexpr std::size_t kOpenPortraits = 2;
constexpr std::size_t kMaxDots = 200;
constexpr std::size_t kNamedRows = 3;

// Dots at evenly spaced ranks, the extremes among them, under the quartiles.
void draw_strip(Svg& svg, const Axis& axis, double y, std::vector<double> values, std::string_view ink) {
  std::ranges::sort(values);
  const auto quantile = [&](double share) {
    return axis(values[std::lround(share * static_cast<double>(values.size() - 1))]);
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

std::vector<std::int64_t> farthest_rows(const ExampleValues& values) {
  std::vector<std::pair<double, std::int64_t>> gaps;
  gaps.reserve(values.rows.size());
  for (std::size_t i = 0; i < values.rows.size(); ++i)
    gaps.emplace_back(-std::abs(values.raw[i] - values.full[i]), values.rows[i]);
  std::ranges::sort(gaps);
  std::vector<std::int64_t> rows;
  for (const auto& [gap, row] : gaps) {
    if (rows.size() < kNamedRows && std::ranges::count(rows, row) == 0) rows.push_back(row);
  }
  return rows;
}

Figure spread(const Row& row, const ExampleValues& values) {
  std::vector<double> gaps(values.raw.size());
  std::ranges::transform(values.raw, values.full, gaps.begin(), std::minus<>());
  using Strip = std::pair<const char*, const std::vector<double>*>;
  const std::array<Strip, 4> strips{{{"full", &values.full},
                                     {"circuit", &values.raw},
                                     {"empty", &values.empty},
                                     {"circuit − full", &gaps}}};
  Axis axis{0, 0, 80, 350};
  for (const auto& [name, strip] : strips) {
    axis.low = std::min(axis.low, std::ranges::min(*strip));
    axis.high = std::max(axis.high, std::ranges::max(*strip));
  }
  const double margin = 0.03 * (axis.high - axis.low) + 1e-9;
  axis = {axis.low - margin, axis.high + margin, axis.from, axis.to};
  constexpr double kAxisY = 228;
  Svg svg;
  svg.heading(circuit_title(row), task_name(row) + ", " + row["intervention"]);
  for (const double tick : axis.ticks()) {
    svg.line({{axis(tick), 44}, {axis(tick), kAxisY}}, {.stroke = tick == 0 ? kFaint : kRule});
    svg.text({axis(tick), kAxisY + 10}, brief(tick));
  }
  for (std::size_t i = 0; i < strips.size(); ++i) {
    const double y = 67 + 46 * static_cast<double>(i);
    svg.text({axis.from - 6, y}, strips[i].first, {.anchor = "end"});
    draw_strip(svg, axis, y, *strips[i].second, i % 2 == 1 ? colour(i / 2) : kFaint);
  }
  svg.text({(axis.from + axis.to) / 2, kAxisY + 27}, row["metric"] + " of each example");
  return {
      task_name(row) + " " + circuit_title(row) + " examples", svg.finish({axis.to + 12, kAxisY + 38}),
      std::format(
          "{} from {}, with quartiles. Farthest from the full circuit: rows {} of the data, counting from 0.",
          counted(gaps.size(), "example"), counted(row.number("seeds"), "seed"),
          join(farthest_rows(values), ", "))};
}

Figures portrait(const Row& row) {
  Figures figures;
  const Rows cells = cells_of(row);
  if (cells.empty()) return figures;
  if (const std::optional<StoredCircuit> stored = read_circuit(*cells.front()))
    figures.items = {head_map(*cells.front(), *stored), wiring(*cells.front(), *stored)};
  const ExampleValues values = read_examples(cells);
  if (!values.rows.empty()) figures.items.push_back(spread(row, values));
  return figures;
}

// Each task's first circuit, then each task's second, and so on, so that a limit leaves no task out.
Rows subjects(const std::vector<Task>& tasks) {
  std::vector<std::pair<std::size_t, const Row*>> ordered;
  std::set<std::string> seen;  // a second metric shows the same circuit
  for (const Task& task : tasks) {
    std::size_t place = 0;
    for (const Series& series : task.series) {
      const Row& row = series.claim().row();
      if (task.control || row["score"].empty() || row.run->random_methods.contains(row["circuit"])) continue;
      if (seen.insert(row.key({"model", "dataset", "circuit", "level", "ranking"})).second)
        ordered.emplace_back(place++, &row);
    }
  }
  std::ranges::stable_sort(ordered, {}, [](const auto& it) { return it.first; });
  Rows rows;
  for (const auto& [place, row] : ordered) rows.push_back(row);
  return rows;
}

}  // namespace

void add_portraits(Document& document, const std::vector<Task>& tasks) {
  const Rows rows = subjects(tasks);
  std::size_t shown = 0;
  for (const Row* row : std::span(rows).first(std::min(rows.size(), kMaxPortraits))) {
    Figures figures = portrait(*row);
    if (figures.items.empty()) continue;
    if (shown == 0) document.emplace_back(Heading{2, "Circuits and their examples"});
    document.emplace_back(
        Fold{std::format("{}: {}, {} level", task_name(*row), circuit_title(*row), (*row)["level"]),
             shown++ < kOpenPortraits});
    document.emplace_back(std::move(figures));
    document.emplace_back(FoldEnd{});
  }
  if (shown > 0) note_omitted(document, shown, rows.size(), "circuits", "results.h5");
}

}  // namespace circuitsweep::page
