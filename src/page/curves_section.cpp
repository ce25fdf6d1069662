#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "page/numbers.h"
#include "page/sections.h"
#include "page/svg.h"

// The plots of faithfulness against size.
namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxPlots = 120;
constexpr std::size_t kOpenPlots = 12;
constexpr double kLeft = 48;
constexpr double kRight = 356;
constexpr double kTop = kBelowTitles;
constexpr double kBottom = 250;

using Tests = std::vector<const Test*>;  // a line of a plot has one circuit's sizes, from the least up
using Palette = std::map<std::string, std::size_t>;  // gives a method the same colour in every plot

const Paint kThreshold{.stroke = kInk, .dashes = "6 4"};

double log_size(const Test& test) { return std::log10(test.row->size_fraction()); }

struct Frame {
  Axis x;
  Axis y;

  Point at(const Test& test, double score) const { return {x(log_size(test)), y(score)}; }
};

// The frame holds every score. An interval can be unbounded, so it is cut off a little beyond its score.
Frame frame_of(std::span<const Tests> lines) {
  Frame frame{{0, -100, kLeft, kRight}, {0, 1, kBottom, kTop}};
  const auto include = [](Axis& axis, double value) {
    axis.low = std::fmin(axis.low, value);
    axis.high = std::fmax(axis.high, value);
  };
  for (const Tests& line : lines) {
    for (const Test* test : line) {
      const Estimate score = test->row->score;
      include(frame.x, log_size(*test));
      for (const double value : {std::fmax(score.low, score.value - 0.3),
                                 std::fmin(score.high, score.value + 0.3), test->row->run->threshold})
        include(frame.y, value);
      if (test->random != nullptr) include(frame.y, test->random->random_mean);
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
  svg.text({(kLeft + kRight) / 2, kBottom + 30},
           std::format("size, as a share of all {}s", field_text(row.level)));
  svg.text({10, (kTop + kBottom) / 2},
           kind_of(row.intervention) == TestKind::Knockout ? "score: share of the behaviour lost" : "score",
           {.angle = -90});
}

void draw_cross(Svg& svg, Point at, std::string_view ink) {
  for (const double rise : {-3.0, 3.0})
    svg.line({{at.x - 3, at.y - rise}, {at.x + 3, at.y + rise}}, {.stroke = ink, .width = 1.3});
}

// A size that is not a point of a curve is drawn alone, as a square with an error bar.
void draw_line(Svg& svg, const Frame& frame, const Tests& line, std::string_view ink) {
  const bool curved =
      std::ranges::count_if(line, [](const Test* test) { return is_listed_size(*test->row); }) > 1;
  std::vector<Point> points;
  std::vector<Point> band;
  std::vector<Point> random;
  for (const Test* test : line) {
    const Estimate score = test->row->score;
    const Point point = frame.at(*test, score.value);
    if (test->random != nullptr) random.push_back(frame.at(*test, test->random->random_mean));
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

Figure plot(std::span<const Tests> lines, const Palette& palette) {
  const Row& row = *lines.front().front()->row;
  const Frame frame = frame_of(lines);
  const std::string subtitle = std::format("{} ({}), {} level, {}", field_text(row.intervention),
                                           name_in(kTestKinds, kind_of(row.intervention)),
                                           field_text(row.level), field_text(row.metric));
  Svg svg(task_name(row), subtitle);
  draw_axes(svg, frame, row);
  Point legend{kLeft, kBottom + 50};
  const auto add_legend = [&](const Paint& paint, const std::string& words) {
    const double width = 38 + text_width(shortened(words, kLongestLegend));
    if (legend.x > kLeft && legend.x + width > kRight + 40) legend = {kLeft, legend.y + 15};
    svg.legend(legend, paint, words);
    legend.x += width;
    return Point{legend.x - width + 9, legend.y};
  };
  std::set<double> thresholds;
  bool randoms = false;
  const std::string criterion(name_in(kCriteria, row.criterion()));
  for (const Tests& line : lines) {
    const std::string method = method_name(*line.front()->row);
    const std::string_view ink =
        colour(palette.size() <= kColours ? palette.at(method) : &line - lines.data());
    draw_line(svg, frame, line, ink);
    add_legend({.stroke = ink, .width = 3}, method);
    thresholds.insert(line.front()->row->run->threshold);
    randoms = randoms || line.front()->random != nullptr;
  }
  if (randoms)
    draw_cross(svg, add_legend({.stroke = kFaint, .dashes = "1 4"}, "size-matched random"), kFaint);
  for (const double threshold : thresholds) {
    svg.line({{kLeft, frame.y(threshold)}, {kRight, frame.y(threshold)}}, kThreshold);
    add_legend(kThreshold,
               std::format("threshold {}{}", shortest_text(threshold),
                           row.criterion() == Criterion::Score ? "" : "; verdicts use " + criterion));
  }
  return {task_name(row) + " " + subtitle, svg.finish({kRight + 20, legend.y + 12})};
}

// The tests whose size and score have a place on the axes.
Tests plotted_tests(const std::vector<Experiment>& experiments) {
  Tests tests;
  for (const Test& test : all_claims(experiments) | std::views::transform(&Claim::tests) | std::views::join) {
    if (!test.row->is_on_control() && std::isfinite(log_size(test)) && std::isfinite(test.row->score.value))
      tests.push_back(&test);
  }
  return tests;
}

std::string by_task(const Test& test) { return task_key(*test.row); }
std::string by_test(const Test& test) { return test_key(*test.row); }
std::string by_method(const Test& test) { return key_from(test.row->circuit, test.row->ranking); }

}  // namespace

void add_curves(Document& document, const std::vector<Experiment>& experiments) {
  const Tests tests = plotted_tests(experiments);
  if (tests.empty()) return;
  Palette palette;
  for (const Test* test : tests) palette.try_emplace(method_name(*test->row), palette.size());
  append(document, Heading{2, "Faithfulness against size"},
         Paragraph{"The score is 0 for the empty circuit and 1 for the full one. Bands and bars are 95% "
                   "intervals, over seeds and rows. A size is what was taken from the ranking, before "
                   "pruning. A square is a fixed circuit, one of acdc, a searched size or a lone one."});
  // A fold has the tests of one task, or the tasks of one test, whichever makes fewer folds.
  const bool task_folds = group_by(tests, by_task).size() <= group_by(tests, by_test).size();
  std::size_t plots = 0;
  for (const Tests& fold : group_by(tests, task_folds ? by_task : by_test)) {
    const bool open = plots < kOpenPlots;
    Figures figures;
    for (const Tests& panel : group_by(fold, task_folds ? by_test : by_task)) {
      const std::vector<Tests> lines = group_by(panel, by_method);
      for (const auto& some : lines | std::views::chunk(kColours)) {
        if (++plots <= kMaxPlots) figures.items.push_back(plot(some, palette));
      }
    }
    if (figures.items.empty()) continue;
    const Row& row = *fold.front()->row;
    append(document,
           Fold{.title = task_folds ? experiment_title(row)
                                    : std::format("{}, {} level", field_text(row.intervention),
                                                  field_text(row.level)),
                .open = open},
           std::move(figures), FoldEnd{});
  }
  note_omitted(document, kMaxPlots, plots, "plots", SummaryRow::kFile);
}

}  // namespace circuitsweep::page
