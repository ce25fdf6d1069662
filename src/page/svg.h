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
inline constexpr std::size_t kColours = 8;
inline constexpr std::size_t kLongestKey = 48;  // characters

std::string_view colour(std::size_t index);  // Okabe and Ito's, which colour-blind readers can tell apart
std::string shade(double share);             // red at −1, white at 0, blue at 1
double text_width(std::string_view text);    // an estimate, at the usual size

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
  double size = 11;
  double angle = 0;
  bool bold = false;
};

// Maps values to pixels. Those beyond its ends land on them.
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
  void line(const std::vector<Point>& points, const Paint& paint);
  // Vertical at both ends, unless it bows to the right.
  void curve(Point from, Point to, double bow, const Paint& paint);
  void dots(const std::vector<Point>& points, double diameter, std::string_view fill, double opacity = 1);
  void box(Point corner, Point size, const Paint& paint, std::string_view tooltip = "");
  void text(Point at, std::string_view words, const Lettering& lettering = {});  // `at` is at mid-height
  void heading(std::string_view title, std::string_view subtitle);
  void key(Point at, const Paint& paint, std::string_view words);  // one line of a legend

  // At least this wide, and wide enough for its texts.
  std::string finish(Point size) const;

 private:
  void path(const std::string& steps, const Paint& paint);

  std::string marks_;
  std::string label_;
  double right_ = 0;
};

}  // namespace circuitsweep::page
