#pragma once

#include "kernels/backend.h"

namespace circuitsweep::kernels {

// A part of a product, for one thread.
struct Tile {
  ProductShape shape;
  Product product;
};

}  // namespace circuitsweep::kernels
