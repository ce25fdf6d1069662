#include "page/shades.h"

#include <algorithm>
#include <cmath>

#include "page/numbers.h"

namespace circuitsweep::page {

double Shades::depth(double value) const {
  return by_square_root ? std::copysign(std::sqrt(std::abs(value) / most), value) : value / most;
}

void Shades::draw_legend(Svg& svg, Point corner, std::string_view name) const {
  constexpr int kSteps = 10;  // on each side of zero
  const int digits = std::clamp(1 - static_cast<int>(std::floor(std::log10(most))), 0, 6);
  for (int step = -kSteps; step <= kSteps; ++step) {
    const double x = corner.x + 8 * (step + kSteps);
    const double at = 1.0 * step / kSteps;
    svg.box({x, corner.y}, {8.3, 9}, {.fill = shade(at)});
    if (step % (kSteps / 2) == 0)
      svg.text({x + 4, corner.y + 17}, decimal(most * at * (by_square_root ? std::abs(at) : 1), digits),
               {.size = 9});
  }
  svg.text({corner.x + 180, corner.y + 4}, name, {.anchor = "start"});
}

}  // namespace circuitsweep::page
