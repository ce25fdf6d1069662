#include "page/svg.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <numbers>

#include "page/words.h"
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

std::string shade(double share) {
  const double weight = std::isnan(share) ? 0 : std::min(std::abs(share), 1.0);
  std::string text = "#";
  for (const int channel : share < 0 ? std::array{178, 24, 43} : std::array{33, 102, 172})
    text += std::format("{:02x}", std::lround(248 + weight * (channel - 248)));
  return text;
}

double text_width(std::string_view text) {
  const std::size_t count = characters(text);
  return 6.0 * count + 2.5 * (text.size() - count);  // characters of several bytes tend to be wide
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

void Svg::path(const std::string& steps, const Paint& paint) {
  if (!steps.empty()) marks_ += std::format(R"(<path d="{}"{}/>)", steps, attributes(paint));
}

void Svg::line(const std::vector<Point>& points, const Paint& paint) {
  std::string steps;
  for (const Point point : points) steps += (steps.empty() ? "M" : "L") + pixels(point);
  path(steps, paint);
}

void Svg::curve(Point from, Point to, double bow, const Paint& paint) {
  const double middle = (from.y + to.y) / 2;
  path(std::format("M{}C{} {} {}", pixels(from), pixels({from.x + bow, bow > 0 ? from.y : middle}),
                   pixels({to.x + bow, bow > 0 ? to.y : middle}), pixels(to)),
       paint);
}

// Each is a very short line with round ends, which is far less markup than a circle.
void Svg::dots(const std::vector<Point>& points, double diameter, std::string_view fill, double opacity) {
  std::string steps;
  for (const Point point : points) steps += "M" + pixels(point) + "h.01";
  path(steps, {.stroke = fill, .width = diameter, .opacity = opacity});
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

void Svg::heading(std::string_view title, std::string_view subtitle) {
  text({4, 11}, shortened(title, 70), {.anchor = "start", .size = 13, .bold = true});
  text({4, 28}, shortened(subtitle, 90), {.anchor = "start", .fill = kFaint});
  label_ = std::format("{}: {}", title, subtitle);
}

void Svg::key(Point at, const Paint& paint, std::string_view words) {
  line({at, {at.x + 18, at.y}}, paint);
  text({at.x + 25, at.y}, shortened(words, kLongestKey), {.anchor = "start"});
}

std::string Svg::finish(Point size) const {
  return std::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img" )"
      R"(aria-label="{2}" font-family="Helvetica, Arial, sans-serif" font-size="11" fill="none" )"
      R"(stroke-linecap="round" stroke-linejoin="round"><rect width="{0}" height="{1}" fill="#fff"/>{3}</svg>)",
      std::ceil(std::max(size.x, right_)), std::ceil(size.y), escape_markup(label_), marks_);
}

}  // namespace circuitsweep::page
