#pragma once

#include "page/document.h"
#include "page/maps.h"
#include "page/shades.h"

namespace circuitsweep::page {

// A heat map of bounded size. If the map has too many positions, the figure has those with the strongest
// cells.
Figure map_figure(const MeanMap& map, const Shades& shades);

}  // namespace circuitsweep::page
