#include "kernels/cpu_backend.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <format>
#include <map>
#include <utility>

#include "kernels/scratch.h"

namespace circuitsweep::kernels {
namespace {

std::int64_t tile_height(const ProductShape& shape) {
  constexpr std::int64_t kMostRows = 768;
  constexpr std::int64_t kRowsInRegisters = 6;
  return even_length(shape.m, kMostRows, kRowsInRegisters);
}

// With wide vectors, oneDNN multiplies float32 fastest in tiles that are four vectors wide, because such a
// tile of b stays in a core's cache while all the rows of `a` pass by. Other products would do too little
// work per tile. Their tiles are 128 to 1,024 columns wide, and within those bounds hold about 65,536
// elements of b.
std::int64_t tile_width(const ProductShape& shape, const CpuOptions& options) {
  constexpr std::int64_t kShortSide = 64;
  const bool narrow =
      options.library.prefers_narrow_tiles && options.instructions != InstructionSet::Baseline;
  if (narrow && !shape.bfloat16 && !shape.accumulate && shape.m > kShortSide && shape.k > kShortSide)
    return 4 * std::to_underlying(options.instructions);
  return even_length(shape.n, std::clamp<std::int64_t>(65536 / shape.k, 128, 1024), 64);
}

// A part of a product that one thread computes, with the offsets of its matrices in the whole ones.
struct ProductTile {
  const TileProduct* compute;
  std::int64_t a_bytes;
  std::int64_t b_bytes;
  std::int64_t c_floats;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(CpuOptions options) : options_(std::move(options)), scratch_(options_.threads) {}

  void run(const Kernel& kernel, const Grid& grid) override {
    in_parallel(ceil_div(grid.rows, kRowsPerItem), [&](std::int64_t item) {
      const GridRows rows{.first_row = static_cast<int>(item * kRowsPerItem),
                          .end_row = static_cast<int>(std::min(grid.rows, (item + 1) * kRowsPerItem)),
                          .jobs = static_cast<int>(grid.jobs)};
      run_rows(options_.instructions, kernel, rows,
               scratch_[omp_get_thread_num()].at_least(grid.scratch * kRowsTogether));
    });
  }

  void multiply(const ProductShape& shape, const std::vector<Product>& products) override {
    if (products.empty() || shape.m == 0 || shape.n == 0) return;
    const std::vector<ProductTile> tiles = cut(shape);
    in_parallel(std::ssize(products) * std::ssize(tiles), [&](std::int64_t item) {
      const Product& whole = products[item / tiles.size()];
      const ProductTile& tile = tiles[item % tiles.size()];
      (*tile.compute)({.a = static_cast<const char*>(whole.a) + tile.a_bytes,
                       .b = static_cast<const char*>(whole.b) + tile.b_bytes,
                       .c = whole.c + tile.c_floats});
    });
  }

 private:
  static constexpr std::int64_t kRowsPerItem = 8;
  static constexpr std::size_t kMostPrepared = 1000;  // each prepared product holds generated code

  std::vector<ProductTile> cut(const ProductShape& shape) {
    if (prepared_.size() > kMostPrepared) prepared_.clear();
    const std::int64_t height = tile_height(shape);
    const std::int64_t width = tile_width(shape, options_);
    std::vector<ProductTile> tiles;
    for (std::int64_t row = 0; row < shape.m; row += height) {
      for (std::int64_t column = 0; column < shape.n; column += width) {
        ProductShape part = shape;
        part.m = std::min(height, shape.m - row);
        part.n = std::min(width, shape.n - column);
        TileProduct& compute = prepared_[part];
        if (!compute) compute = options_.library.prepare(part);
        tiles.push_back({.compute = &compute,
                         .a_bytes = row * shape.a_stride * shape.operand_bytes(),
                         .b_bytes = column * (shape.transposed ? shape.b_stride : 1) * shape.operand_bytes(),
                         .c_floats = row * shape.c_stride + column});
      }
    }
    return tiles;
  }

  // Calls work(item) for every item below `items`, on whichever thread is free.
  template <class Work>
  void in_parallel(std::int64_t items, const Work& work) const {
    std::exception_ptr failure;
    std::atomic<std::int64_t> next = 0;
#pragma omp parallel num_threads(options_.threads)
    try {
      // A team of one thread does not count as parallel, so a library could start threads of its own in it.
      omp_set_num_threads(1);
      for (std::int64_t item = next++; item < items; item = next++) work(item);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
    if (failure) std::rethrow_exception(failure);
  }

  CpuOptions options_;
  std::vector<Scratch> scratch_;  // by thread
  std::map<ProductShape, TileProduct> prepared_;
};

}  // namespace

std::unique_ptr<Backend> cpu_backend(CpuOptions options) {
  options.threads = std::max(options.threads, 1);
  return std::make_unique<CpuBackend>(std::move(options));
}

}  // namespace circuitsweep::kernels

std::string circuitsweep::cpu_arithmetic() {
  const kernels::CpuOptions options;
  return std::format("{} lanes, {}", std::to_underlying(options.instructions), options.library.identity);
}
