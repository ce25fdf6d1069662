#include "kernels/tile_product.h"

namespace circuitsweep::kernels {

std::optional<ProductLibrary> dnnl_library() { return std::nullopt; }

}  // namespace circuitsweep::kernels
