#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// The marks that the plots are made of. Every style is an attribute, so a saved figure needs no style sheet.
namespace circuitsweep::page {

inline constexpr std::string_view kInk = "#1c2128";
inline constexpr std::string_view kFaint = "#6e7781";
inline constexpr std::string_view kRule = "#e4e8ec";
inline constexpr double kBelowTitles = 44;  // the first y that a figure's title and subtitle leave free
inline constexpr std::size_t kColours = 8;
inline constexpr std::size_t kLongestLegend = 48;  // characters

std::string_view colour(std::size_t index);  // from Okabe and Ito's palette for colour-blind readers
std::string shade(double value);             // red at −1, white at 0, blue at 1
double text_width(std::string_view text);    // an estimate in pixels, at the default size
std::string shortened(std::string_view text, std::size_t most);  // puts an ellipsis in the middle

struct Point {
  double x = 0;
  double y = 0;
};

struct Paint {
  std::string_view stroke = "none";
  double width = 1;
  std::string_view fill = "none";
  std::string_view dashes;
  double opacity = 1;
};

struct Lettering {
  std::string_view anchor = "middle";  // or start, or end
  std::string_view fill = kInk;
  int size = 11;
  int angle = 0;  // in degrees, clockwise
  bool bold = false;
};

// Maps the values from `low` to `high` onto the pixels from `from` to `to`. Values beyond an end land on it.
struct Axis {
  double low = 0;
  double high = 1;
  double from = 0;
  double to = 1;

  double operator()(double value) const;
  std::vector<double> ticks() const;  // round values
};

class Svg {
 public:
  Svg(std::string_view title, std::string_view subtitle);

  void line(const std::vector<Point>& points, const Paint& paint);
  // If `bow` is 0, the curve is vertical at both ends. Otherwise it bows to the right.
  void curve(Point from, Point to, double bow, const Paint& paint);
  void dots(const std::vector<Point>& points, double diameter, std::string_view fill, double opacity = 1);
  void box(Point corner, Point size, const Paint& paint, std::string_view tooltip = "");
  void text(Point at, std::string_view words, const Lettering& lettering = {});  // `at` is at mid-height
  void legend(Point at, const Paint& paint, std::string_view words);             // draws one entry

  // Gives the markup. The figure is made wider than `size` if its texts need that.
  std::string finish(Point size) const;

 private:
  void path(const std::string& commands, const Paint& paint);

  std::string marks_;
  std::string label_;
  double right_ = 0;  // how far the texts reach
};

}  // namespace circuitsweep::page
