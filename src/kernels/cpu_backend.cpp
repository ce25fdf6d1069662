#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <format>
#include <map>
#include <span>

#include "kernels/backend.h"
#include "kernels/cpu_kernels.h"
#include "kernels/paired_product.h"
#include "kernels/streamed_product.h"
#include "kernels/tile_product.h"

namespace circuitsweep::kernels {
namespace {

constexpr std::int64_t kTileHeight = 768;

std::int64_t tile_height(const ProductShape& shape, std::int64_t step = kStreamedRows) {
  return even_share(shape.m, kTileHeight, step);
}

std::int64_t tile_width(const ProductShape& shape) {
  // A transposed tile is copied, and should stay in the second-level cache while a's rows pass.
  if (shape.transposed || shape.k <= 64)
    return even_share(shape.n, std::clamp<std::int64_t>(65536 / shape.k, 128, 1024), 64);
  // Each tile reads all of a, so wide ones are a little faster; an even number of equal ones shares out best.
  for (std::int64_t width = 384; width >= 96; width -= 16) {
    if (shape.n % (2 * width) == 0 && shape.n >= 8 * width) return width;
  }
  return even_share(shape.n, 128, 16);
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : threads_(threads), scratch_(threads) {}

  void run(const Kernel& kernel, const Grid& grid) override {
    share_out(ceil_div(grid.rows, kTileRows), [&](std::int64_t item, std::int64_t /*next*/) {
      const RowRange rows{static_cast<int>(item * kTileRows),
                          static_cast<int>(std::min(grid.rows, (item + 1) * kTileRows))};
      run_rows(kernel, rows, static_cast<int>(grid.jobs), scratch(grid.scratch * kRowsTogether));
    });
  }

  void multiply(const ProductShape& shape, const std::vector<Product>& products) override {
    if (products.empty() || shape.m == 0 || shape.n == 0) return;
    const bool paired = pays_to_pair(shape) && std::ranges::all_of(products, &Product::b_rms);
    if (paired && products.size() == 1 && shape.n > kPairedColumns) {
      multiply_by_strips({shape, products.front()});
    } else if (paired) {
      cut(shape, products, tile_height(shape, kPairedRows), kPairedColumns);
      run_tiles(paired_product, kPairedScratch);
    } else if (can_stream(shape)) {
      cut(shape, products, tile_height(shape), streamed_width(shape));
      run_tiles(stream_product, kStreamedScratch);
    } else {
      multiply_by_library(shape, products);
    }
  }

 private:
  static constexpr std::int64_t kTileRows = 8;
  static constexpr std::size_t kMostTileProducts = 1000;  // each holds generated code
  static constexpr std::int64_t kUnknown = -1;

  struct alignas(64) CacheLine {
    std::array<float, 16> values;
  };

  static float* at_least(std::vector<CacheLine>& lines, std::int64_t floats) {
    lines.resize(std::max<std::size_t>(lines.size(), floats / 16 + 1));
    return lines.front().values.data();
  }

  float* scratch(std::int64_t floats) { return at_least(scratch_[omp_get_thread_num()], floats); }

  void run_tiles(void (*product)(const Tile&, const Tile*, float*), std::int64_t floats) {
    share_out(std::ssize(tiles_), [&](std::int64_t item, std::int64_t next) {
      product(tiles_[item], next == kUnknown ? nullptr : &tiles_[next], scratch(floats));
    });
  }

  // A tile's height at a time, which bounds the balanced copy of a.
  void multiply_by_strips(const Tile& whole) {
    const auto& [shape, product] = whole;
    const std::int64_t height = tile_height(shape, kPairedRows);
    const std::int64_t strip_floats = balanced_strip_floats(shape);
    float* balanced = at_least(balanced_, ceil_div(height, kPairedRows) * strip_floats);
    for (std::int64_t first = 0; first < shape.m; first += height) {
      ProductShape band = shape;
      band.m = std::min(height, shape.m - first);
      share_out(ceil_div(band.m, kPairedRows), [&](std::int64_t strip, std::int64_t /*next*/) {
        balance_strip(whole, first + strip * kPairedRows, balanced + strip * strip_floats);
      });
      cut(band, {{balanced, product.b, product.c + first * shape.c_stride, product.b_rms}}, band.m,
          kPairedColumns);
      run_tiles(paired_product_of_strips, kPairedScratch);
    }
  }

  void multiply_by_library(const ProductShape& shape, const std::vector<Product>& products) {
    cut(shape, products, tile_height(shape), tile_width(shape));
    if (tile_products_.size() > kMostTileProducts) tile_products_.clear();
    const std::size_t in_product = tiles_.size() / products.size();  // every product is cut alike
    std::vector<const TileProduct*> by_tile;
    for (const Tile& tile : std::span(tiles_).first(in_product)) {
      TileProduct& known = tile_products_[tile.shape];
      if (!known) known = tile_product(tile.shape);
      by_tile.push_back(&known);
    }
    share_out(std::ssize(tiles_), [&](std::int64_t item, std::int64_t /*next*/) {
      (*by_tile[item % in_product])(tiles_[item].product);
    });
  }

  void cut(const ProductShape& shape, const std::vector<Product>& products, std::int64_t height,
           std::int64_t width) {
    const std::int64_t column_bytes = (shape.transposed ? shape.b_stride : 1) * shape.operand_bytes();
    tiles_.clear();
    for (const Product& whole : products) {
      for (std::int64_t row = 0; row < shape.m; row += height) {
        for (std::int64_t column = 0; column < shape.n; column += width) {
          Tile& tile = tiles_.emplace_back(
              Tile{shape,
                   {static_cast<const char*>(whole.a) + row * shape.a_stride * shape.operand_bytes(),
                    static_cast<const char*>(whole.b) + column * column_bytes,
                    whole.c + row * shape.c_stride + column,
                    whole.b_rms != nullptr ? whole.b_rms + column : nullptr}});
          tile.shape.m = std::min(height, shape.m - row);
          tile.shape.n = std::min(width, shape.n - column);
        }
      }
    }
  }

  // Calls work(item, next). A thread claims its next item early, unless that could leave another idle.
  template <class Work>
  void share_out(std::int64_t items, const Work& work) const {
    std::exception_ptr failure;
    std::atomic<std::int64_t> unclaimed = 0;
#pragma omp parallel num_threads(threads_)
    try {
      for (std::int64_t item = unclaimed++; item < items;) {
        const std::int64_t next = unclaimed + threads_ <= items ? unclaimed++ : kUnknown;
        work(item, next < items ? next : kUnknown);
        item = next == kUnknown ? unclaimed++ : next;
      }
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
    if (failure) std::rethrow_exception(failure);
  }

  int threads_;
  std::vector<std::vector<CacheLine>> scratch_;  // by thread
  std::vector<CacheLine> balanced_;
  std::map<ProductShape, TileProduct> tile_products_;
  std::vector<Tile> tiles_;
};

}  // namespace

std::unique_ptr<Backend> cpu_backend(int threads) {
  return std::make_unique<CpuBackend>(std::max(threads, 1));
}

}  // namespace circuitsweep::kernels

std::string circuitsweep::cpu_arithmetic() {
  const auto streams = [](bool bfloat16) { return kernels::can_stream({.k = 2, .bfloat16 = bfloat16}); };
  return std::format("{} lanes, streamed {} and {}, paired {}, {}", kernels::widest_lanes(), streams(false),
                     streams(true), kernels::can_pair(), kernels::tile_product_source());
}
