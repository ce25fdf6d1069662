#pragma once

#include <functional>
#include <string>

#include "kernels/backend.h"

namespace circuitsweep::kernels {

// Computes one product of a fixed shape on the calling thread. Several threads may call it at once.
// It serves where streamed_product.h cannot, and comes from oneDNN or, in a build without that, from ATen.
using TileProduct = std::function<void(const Product&)>;
TileProduct tile_product(const ProductShape& shape);
// Names what decides their last bits.
std::string tile_product_source();

}  // namespace circuitsweep::kernels
