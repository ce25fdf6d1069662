#pragma once

#include <string_view>

#include "page/svg.h"

namespace circuitsweep::page {

// A diverging scale of colours, from red at −most to blue at `most`.
struct Shades {
  double most = 1;
  bool by_square_root = false;  // for values of which a few lie far above the rest

  double depth(double value) const;  // as `shade` takes it
  // A bar with its values beneath and `name` to its right, 22 pixels high.
  void draw_legend(Svg& svg, Point corner, std::string_view name) const;
};

}  // namespace circuitsweep::page
