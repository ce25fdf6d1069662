
#include <algorithm>
#include <cmath>
#include <format>

#include "page/sections.h"
#include "page/svg.h"
#include "page/words.h"

// Faithfulness against size.
namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxPlots = 120;
constexpr std::size_t kOpenPlots = 12;
constexpr double kLeft = 48;
constexpr double kRight = 356;
constexpr double kTop = 44;
constexpr double kBottom = 250;

using Line = std::vector<const Test*>;               // one circuit's sizes, from the least up
using Palette = std::map<std::string, std::size_t>;  // a method has one colour in every plot, while they last

const Paint kThreshold{.stroke = kInk, .dashes = "6 4"};

double log_size(const Test& test) { return std::log10(size_fraction(*test.row)); }

struct Frame {
  Axis x;
  Axis y;

  Point at(const Test& test, double score) const { return {x(log_size(test)), y(score)}; }
};

// Every score is inside it. An interval can be unbounded, and is cut off a little beyond them.
Frame frame_of(std::span<const Line> lines) {
  Frame frame{{0, -100, kLeft, kRight}, {0, 1, kBottom, kTop}};
  const auto include = [](Axis& axis, double value) {
    axis.low = std::fmin(axis.low, value);
    axis.high = std::fmax(axis.high, value);
  };
  for (const Line& line : lines) {
    for (const Test* test : line) {
      const Estimate score = test->row->estimate("score");
      include(frame.x, log_size(*test));
      for (const double value : {std::fmax(score.low, score.value - 0.3),
                                 std::fmin(score.high, score.value + 0.3), test->row->run->threshold})
        include(frame.y, value);
      if (test->random != nullptr) include(frame.y, test->random->number("random_mean"));
    }
  }
  const double x_margin =
      std::max(0.04 * (frame.x.high - frame.x.low), 0.5 - (frame.x.high - frame.x.low) / 2);
  const double y_margin = 0.04 * (frame.y.high - frame.y.low);
  return {{frame.x.low - x_margin, frame.x.high + x_margin, kLeft, kRight},
          {frame.y.low - y_margin, frame.y.high + y_margin, kBottom, kTop}};
}

void draw_axes(Svg& svg, const Frame& frame, const Row& row) {
  for (const double tick : frame.y.ticks()) {
    svg.line({{kLeft, frame.y(tick)}, {kRight, frame.y(tick)}}, {.stroke = kRule});
    svg.text({kLeft - 6, frame.y(tick)}, brief(tick), {.anchor = "end"});
  }
  const bool decades_only = frame.x.high - frame.x.low > 2.5;
  for (int decade = -9; decade <= 0; ++decade) {
    for (const int digit : {1, 2, 5}) {
      const double tick = decade + std::log10(digit);
      if (tick < frame.x.low || tick > std::min(frame.x.high, 0.0)) continue;
      svg.line({{frame.x(tick), kBottom}, {frame.x(tick), kBottom + 4}}, {.stroke = kInk});
      if (digit == 1 || !decades_only)
        svg.text({frame.x(tick), kBottom + 13}, brief(100 * std::pow(10, tick)) + "%");
    }
  }
  for (const auto& [score, name] : {std::pair(0.0, "empty"), std::pair(1.0, "full")}) {
    svg.line({{kLeft, frame.y(score)}, {kRight, frame.y(score)}}, {.stroke = kFaint});
    svg.text({kRight + 3, frame.y(score)}, name, {.anchor = "start", .fill = kFaint, .size = 9});
  }
  svg.line({{kLeft, kTop}, {kLeft, kBottom}, {kRight, kBottom}}, {.stroke = kInk});
  svg.text({(kLeft + kRight) / 2, kBottom + 30}, std::format("size, as a share of all {}s", row["level"]));
  svg.text({10, (kTop + kBottom) / 2},
           kind_of(row) == TestKind::Knockout ? "score: share of the behaviour lost" : "score",
           {.angle = -90});
}

void draw_cross(Svg& svg, Point at, std::string_view ink) {
  for (const double rise : {-3.0, 3.0})
    svg.line({{at.x - 3, at.y - rise}, {at.x + 3, at.y + rise}}, {.stroke = ink, .width = 1.3});
}

// A size that is no point of a curve stands alone, as a square with an error bar.
void draw_line(Svg& svg, const Frame& frame, const Line& line, std::string_view ink) {
  const bool curved =
      std::ranges::count_if(line, [](const Test* test) { return is_listed_size(*test->row); }) > 1;
  std::vector<Point> points;
  std::vector<Point> band;
  std::vector<Point> random;
  for (const Test* test : line) {
    const Estimate score = test->row->estimate("score");
    const Point point = frame.at(*test, score.value);
    if (test->random != nullptr) random.push_back(frame.at(*test, test->random->number("random_mean")));
    if (curved && is_listed_size(*test->row)) {
      points.push_back(point);
      band.insert(band.begin(), frame.at(*test, score.low));
      band.push_back(frame.at(*test, score.high));
    } else {
      svg.line({frame.at(*test, score.low), frame.at(*test, score.high)}, {.stroke = ink, .width = 1.5});
      svg.box({point.x - 3.5, point.y - 3.5}, {7, 7}, {.stroke = ink, .width = 1.5, .fill = "#fff"},
              circuit_title(*test->row) + ": " + with_interval(score));
    }
  }
  svg.line(band, {.fill = ink, .opacity = 0.13});
  svg.line(random, {.stroke = ink, .width = 1.5, .dashes = "1 4"});
  for (const Point point : random) draw_cross(svg, point, ink);
  svg.line(points, {.stroke = ink, .width = 1.8});
  svg.dots(points, 5, ink);
}

Figure plot(std::span<const Line> lines, const Palette& palette) {
  const Row& row = *lines.front().front()->row;
  const Frame frame = frame_of(lines);
  const std::string subtitle = std::format("{} ({}), {} level, {}", row["intervention"],
                                           text_of(kind_of(row)), row["level"], row["metric"]);
  Svg svg;
  svg.heading(task_name(row), subtitle);
  draw_axes(svg, frame, row);
  Point key{kLeft, kBottom + 50};
  const auto add_key = [&](const Paint& paint, const std::string& words) {
    const double width = 38 + text_width(shortened(words, kLongestKey));
    if (key.x > kLeft && key.x + width > kRight + 40) key = {kLeft, key.y + 15};
    svg.key(key, paint, words);
    key.x += width;
    return Point{key.x - width + 9, key.y};
  };
  std::set<double> thresholds;
  bool randoms = false;
  const std::string criterion = lines.front().front()->criterion();
  for (const Line& line : lines) {
    const std::string method = method_name(*line.front()->row);
    const std::string_view ink =
        colour(palette.size() <= kColours ? palette.at(method) : &line - lines.data());
    draw_line(svg, frame, line, ink);
    add_key({.stroke = ink, .width = 3}, method);
    thresholds.insert(line.front()->row->run->threshold);
    randoms = randoms || line.front()->random != nullptr;
  }
  if (randoms) draw_cross(svg, add_key({.stroke = kFaint, .dashes = "1 4"}, "size-matched random"), kFaint);
  for (const double threshold : thresholds) {
    svg.line({{kLeft, frame.y(threshold)}, {kRight, frame.y(threshold)}}, kThreshold);
    add_key(kThreshold, std::format("threshold {}{}", threshold,
                                    criterion == "score" ? "" : "; verdicts use " + criterion));
  }
  return {task_name(row) + " " + subtitle, svg.finish({kRight + 20, key.y + 12})};
}

// Those that have a place on the axes.
std::vector<const Test*> plotted_tests(const std::vector<Task>& tasks) {
  std::vector<const Test*> tests;
  for (const Task& task : tasks) {
    for (const Series& series : task.series) {
      for (const Claim& claim : series.claims) {
        for (const Test& test : claim.tests) {
          if (!task.control && std::isfinite(log_size(test)) && std::isfinite(test.row->number("score")))
            tests.push_back(&test);
        }
      }
    }
  }
  return tests;
}

auto group_tests(const std::vector<const Test*>& tests, Columns columns) {
  return group_by(tests, [&](const Test* test) { return test->row->key(columns); });
}

}  // namespace

void add_curves(Document& document, const std::vector<Task>& tasks) {
  const std::vector<const Test*> tests = plotted_tests(tasks);
  if (tests.empty()) return;
  Palette palette;
  for (const Test* test : tests) palette.try_emplace(method_name(*test->row), palette.size());
  document.emplace_back(Heading{2, "Faithfulness against size"});
  document.emplace_back(
      Paragraph{"The score is 0 for the empty circuit and 1 for the full one. Bands and bars are 95% "
                "intervals, over seeds and rows. A size is what was taken from the ranking, before pruning. "
                "A square is a fixed circuit, a searched size or a lone one."});
  // Side by side stand the tasks of one test, or the tests of one task: whichever are more.
  const Columns task{"model", "dataset", "metric"};
  const Columns test{"level", "intervention"};
  const bool by_task = group_tests(tests, task).size() <= group_tests(tests, test).size();
  std::size_t plots = 0;
  for (const auto& fold : group_tests(tests, by_task ? task : test)) {
    const bool open = plots < kOpenPlots;
    Figures figures;
    for (const auto& panel : group_tests(fold, by_task ? test : task)) {
      const std::vector<Line> lines = group_tests(panel, {"circuit", "ranking"});
      for (std::size_t first = 0; first < lines.size(); first += kColours) {
        if (++plots <= kMaxPlots)
          figures.items.push_back(
              plot(std::span(lines).subspan(first, std::min(kColours, lines.size() - first)), palette));
      }
    }
    if (figures.items.empty()) continue;
    const Row& row = *fold.front()->row;
    document.emplace_back(Fold{
        by_task ? task_title(row) : std::format("{}, {} level", row["intervention"], row["level"]), open});
    document.emplace_back(std::move(figures));
    document.emplace_back(FoldEnd{});
  }
  note_omitted(document, kMaxPlots, plots, "plots", "summary.csv");
}

}  // namespace circuitsweep::page
