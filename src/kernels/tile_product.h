#pragma once

// The libraries that multiply matrices on the CPU. The back end cuts each product into tiles, and gives a
// library one tile at a time.

#include <functional>
#include <optional>
#include <string>

#include "kernels/backend.h"

namespace circuitsweep::kernels {

// Computes a product of one shape on the calling thread. Several threads may call it at once.
using TileProduct = std::function<void(const Product&)>;

struct ProductLibrary {
  std::string identity;  // its name, and whatever else decides the last bits of its results
  TileProduct (*prepare)(const ProductShape& shape);
  bool prefers_narrow_tiles = false;  // its float32 products cost little to start, and do not repack `a`
};

std::optional<ProductLibrary> dnnl_library();  // empty in a build without oneDNN
ProductLibrary aten_library();                 // can be half as fast

}  // namespace circuitsweep::kernels
