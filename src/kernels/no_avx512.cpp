// For other processors than x86-64, where every product is tile_product.h's.

#include <stdexcept>

#include "kernels/paired_product.h"
#include "kernels/streamed_product.h"

namespace circuitsweep::kernels {
namespace {

[[noreturn]] void unavailable() { throw std::logic_error("this product needs AVX-512"); }

}  // namespace

bool can_stream(const ProductShape& /*shape*/) { return false; }
std::int64_t streamed_width(const ProductShape& /*shape*/) { unavailable(); }
void stream_product(const Tile& /*tile*/, const Tile* /*next*/, float* /*scratch*/) { unavailable(); }

bool can_pair() { return false; }
bool pays_to_pair(const ProductShape& /*shape*/) { return false; }
std::int64_t balanced_strip_floats(const ProductShape& /*shape*/) { unavailable(); }
void balance_strip(const Tile& /*whole*/, std::int64_t /*row*/, float* /*out*/) { unavailable(); }
void paired_product_of_strips(const Tile& /*tile*/, const Tile* /*next*/, float* /*scratch*/) {
  unavailable();
}
void paired_product(const Tile& /*tile*/, const Tile* /*next*/, float* /*scratch*/) { unavailable(); }

}  // namespace circuitsweep::kernels
