#include "page/svg.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <numbers>

#include "page/escape.h"
#include "tables/display.h"

namespace circuitsweep::page {
namespace {

std::string pixels(double value) { return std::format("{:g}", std::round(value * 10) / 10); }
std::string pixels(Point point) { return pixels(point.x) + ' ' + pixels(point.y); }

std::string attributes(const Paint& paint) {
  std::string text;
  if (paint.fill != "none") text += std::format(R"( fill="{}")", paint.fill);
  if (paint.stroke != "none") text += std::format(R"( stroke="{}")", paint.stroke);
  if (paint.width != 1) text += std::format(R"( stroke-width="{}")", pixels(paint.width));
  if (!paint.dashes.empty()) text += std::format(R"( stroke-dasharray="{}")", paint.dashes);
  if (paint.opacity != 1) text += std::format(R"( opacity="{:.2f}")", paint.opacity);
  return text;
}

}  // namespace

std::string_view colour(std::size_t index) {
  constexpr std::array<std::string_view, kColours> kPalette{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                            "#e69f00", "#56b4e9", "#5d3a9b", "#000000"};
  return kPalette[index % kColours];
}

std::string shade(double value) {
  const double weight = std::isnan(value) ? 0 : std::min(std::abs(value), 1.0);
  std::string text = "#";
  for (const int channel : value < 0 ? std::array{178, 24, 43} : std::array{33, 102, 172})
    text += std::format("{:02x}", std::lround(248 + weight * (channel - 248)));
  return text;
}

double text_width(std::string_view text) {
  const std::size_t count = characters(text);
  return 6.0 * count + 2.5 * (text.size() - count);  // characters of several bytes tend to be wide
}

std::string shortened(std::string_view text, std::size_t most) {
  std::vector<std::size_t> starts;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (starts_character(text[at])) starts.push_back(at);
  }
  if (starts.size() <= most) return std::string(text);
  const std::size_t head = most / 3;  // more of the end is kept, because checkpoints differ there
  return std::format("{}…{}", text.substr(0, starts[head]),
                     text.substr(starts[starts.size() - (most - head - 1)]));
}

double Axis::operator()(double value) const {
  return from + std::clamp((value - low) / (high - low), 0.0, 1.0) * (to - from);
}

std::vector<double> Axis::ticks() const {
  const double rough = (high - low) / 7;
  if (!std::isnormal(rough)) return {};
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  const double step = decade * (rough > 5 * decade ? 10 : rough > 2 * decade ? 5 : 2);
  std::vector<double> values;
  for (int i = 0; i < 8 && (std::ceil(low / step) + i) * step <= high; ++i)
    values.push_back((std::ceil(low / step) + i) * step);
  return values;
}

Svg::Svg(std::string_view title, std::string_view subtitle) : label_(std::format("{}: {}", title, subtitle)) {
  text({4, 11}, shortened(title, 70), {.anchor = "start", .size = 13, .bold = true});
  text({4, 28}, shortened(subtitle, 90), {.anchor = "start", .fill = kFaint});
}

void Svg::path(const std::string& commands, const Paint& paint) {
  if (!commands.empty()) marks_ += std::format(R"(<path d="{}"{}/>)", commands, attributes(paint));
}

void Svg::line(const std::vector<Point>& points, const Paint& paint) {
  std::string commands;
  for (const Point point : points) commands += (commands.empty() ? "M" : "L") + pixels(point);
  path(commands, paint);
}

void Svg::curve(Point from, Point to, double bow, const Paint& paint) {
  const double middle = (from.y + to.y) / 2;
  path(std::format("M{}C{} {} {}", pixels(from), pixels({from.x + bow, bow > 0 ? from.y : middle}),
                   pixels({to.x + bow, bow > 0 ? to.y : middle}), pixels(to)),
       paint);
}

// A dot is a very short line with round ends, which takes far less markup than a circle.
void Svg::dots(const std::vector<Point>& points, double diameter, std::string_view fill, double opacity) {
  std::string commands;
  for (const Point point : points) commands += "M" + pixels(point) + "h.01";
  path(commands, {.stroke = fill, .width = diameter, .opacity = opacity});
}

void Svg::box(Point corner, Point size, const Paint& paint, std::string_view tooltip) {
  marks_ += std::format(R"(<rect x="{}" y="{}" width="{}" height="{}"{})", pixels(corner.x), pixels(corner.y),
                        pixels(size.x), pixels(size.y), attributes(paint));
  marks_ += tooltip.empty() ? "/>" : "><title>" + escape_markup(tooltip) + "</title></rect>";
}

void Svg::text(Point at, std::string_view words, const Lettering& lettering) {
  std::string style = std::format(R"(fill="{}")", lettering.fill);
  if (lettering.anchor != "start") style += std::format(R"( text-anchor="{}")", lettering.anchor);
  if (lettering.size != Lettering().size) style += std::format(R"( font-size="{}")", lettering.size);
  if (lettering.bold) style += R"( font-weight="bold")";
  if (lettering.angle != 0)
    style += std::format(R"svg( transform="rotate({} {})")svg", lettering.angle, pixels(at));
  marks_ += std::format(R"(<text x="{}" y="{}" {}>{}</text>)", pixels(at.x),
                        pixels(at.y + 0.35 * lettering.size), style, escape_markup(words));
  if (lettering.anchor != "start") return;
  const double length = text_width(words) * lettering.size / Lettering().size;
  right_ = std::max(right_, at.x + length * std::cos(lettering.angle * std::numbers::pi / 180) + 4);
}

void Svg::legend(Point at, const Paint& paint, std::string_view words) {
  line({at, {at.x + 18, at.y}}, paint);
  text({at.x + 25, at.y}, shortened(words, kLongestLegend), {.anchor = "start"});
}

std::string Svg::finish(Point size) const {
  return std::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img" )"
      R"(aria-label="{2}" font-family="Helvetica, Arial, sans-serif" font-size="11" fill="none" )"
      R"(stroke-linecap="round" stroke-linejoin="round"><rect width="{0}" height="{1}" fill="#fff"/>{3}</svg>)",
      std::lround(std::ceil(std::max(size.x, right_))), std::lround(std::ceil(size.y)), escape_markup(label_),
      marks_);
}

}  // namespace circuitsweep::page
