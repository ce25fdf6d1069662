#include <omp.h>

#include <algorithm>
#include <array>
#include <exception>
#include <map>

#include "kernels/backend.h"
#include "kernels/cpu_kernels.h"
#include "kernels/tile_product.h"

namespace circuitsweep::kernels {
namespace {

std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

// The side of equal tiles of about `most`, in multiples of `step`.
std::int64_t tile_side(std::int64_t length, std::int64_t most, std::int64_t step) {
  return std::min(length, ceil_div(ceil_div(length, ceil_div(length, most)), step) * step);
}

std::int64_t tile_width(const ProductShape& shape) {
  // A transposed tile is copied, and should stay in the second-level cache while a's rows pass.
  if (shape.transposed || shape.k <= 64)
    return tile_side(shape.n, std::clamp<std::int64_t>(65536 / shape.k, 128, 1024), 64);
  // Each tile reads all of a, so wide ones are a little faster; an even number of equal ones shares out best.
  for (std::int64_t width = 384; width >= 96; width -= 16) {
    if (shape.n % (2 * width) == 0 && shape.n >= 8 * width) return width;
  }
  return tile_side(shape.n, 128, 16);
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : threads_(threads), scratch_(threads) {}

  void run(const Kernel& kernel, const Grid& grid) override {
    share_out(ceil_div(grid.rows, kTileRows), [&](std::int64_t item) {
      const RowRange rows{static_cast<int>(item * kTileRows),
                          static_cast<int>(std::min(grid.rows, (item + 1) * kTileRows))};
      run_rows(kernel, rows, static_cast<int>(grid.jobs), scratch(grid.scratch * kRowsTogether));
    });
  }

  void multiply(const ProductShape& shape, const std::vector<Product>& products) override {
    if (products.empty() || shape.m == 0 || shape.n == 0) return;
    if (tile_products_.size() > kMostTileProducts) tile_products_.clear();
    const std::int64_t height = tile_side(shape.m, 768, 6);
    const std::int64_t width = tile_width(shape);
    const std::int64_t bytes = shape.bfloat16 ? 2 : 4;

    tiles_.clear();
    for (std::int64_t row = 0; row < shape.m; row += height) {
      for (std::int64_t column = 0; column < shape.n; column += width) {
        ProductShape part = shape;
        part.m = std::min(height, shape.m - row);
        part.n = std::min(width, shape.n - column);
        TileProduct& compute = tile_products_[part];
        if (!compute) compute = tile_product(part);
        tiles_.push_back({&compute, row * shape.a_stride * bytes,
                          column * (shape.transposed ? shape.b_stride : 1) * bytes,
                          row * shape.c_stride + column});
      }
    }
    share_out(std::ssize(products) * std::ssize(tiles_), [&](std::int64_t item) {
      const Product& whole = products[item / std::ssize(tiles_)];
      const Tile& tile = tiles_[item % std::ssize(tiles_)];
      (*tile.compute)({static_cast<const char*>(whole.a) + tile.a_bytes,
                       static_cast<const char*>(whole.b) + tile.b_bytes, whole.c + tile.c_floats});
    });
  }

 private:
  static constexpr std::int64_t kTileRows = 8;
  static constexpr std::size_t kMostTileProducts = 1000;  // each holds generated code

  struct Tile {
    const TileProduct* compute;
    std::int64_t a_bytes;
    std::int64_t b_bytes;
    std::int64_t c_floats;
  };
  struct alignas(64) CacheLine {
    std::array<float, 16> values;
  };

  float* scratch(std::int64_t floats) {
    std::vector<CacheLine>& lines = scratch_[omp_get_thread_num()];
    lines.resize(std::max<std::size_t>(lines.size(), floats / 16 + 1));
    return lines.front().values.data();
  }

  template <class Work>
  void share_out(std::int64_t items, const Work& work) const {
    std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(threads_)
    for (std::int64_t item = 0; item < items; ++item) {
      try {
        work(item);
      } catch (...) {
#pragma omp critical
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

  int threads_;
  std::vector<std::vector<CacheLine>> scratch_;  // by thread
  std::map<ProductShape, TileProduct> tile_products_;
  std::vector<Tile> tiles_;
};

}  // namespace

std::unique_ptr<Backend> cpu_backend(int threads) {
  return std::make_unique<CpuBackend>(std::max(threads, 1));
}

}  // namespace circuitsweep::kernels
