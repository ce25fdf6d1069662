#pragma once

// Touching a page for the first time costs more than most of the engine's work on it, so buffers are reused.

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/tensors.h"

namespace circuitsweep::engine {

// Strides that are multiples of 1 kB crowd into a few cache sets, so they get up to kMostStridePadding more
// elements.
inline constexpr std::int64_t kMostStridePadding = 64;
std::int64_t padded_stride(std::int64_t elements, at::ScalarType type);

// Lays tensors out one after another in a run of bytes. An arena without bytes only measures, and gives
// undefined tensors. So the code that allocates is also the code that predicts memory.
class Arena {
 public:
  explicit Arena(at::ScalarType operand, Tensor bytes = {}) : operand_(operand), bytes_(std::move(bytes)) {}

  at::ScalarType operand() const { return operand_; }
  std::int64_t size() const { return peak_; }

  Tensor contiguous(at::IntArrayRef sizes, at::ScalarType type = at::kFloat);
  // Starts at a page boundary, so that the cache can read and write it without a copy.
  Tensor paged(at::IntArrayRef sizes);
  // These pad their outer stride.
  Tensor matrix(std::int64_t rows, std::int64_t columns, at::ScalarType type = at::kFloat);
  Tensor stack(std::int64_t count, std::int64_t rows, std::int64_t columns, at::ScalarType type = at::kFloat);
  std::vector<Tensor> matrices(int count, std::int64_t rows, std::int64_t columns);

  // Lays out Buffers(arena, arguments...) without keeping its memory, so that whatever is laid out next
  // overlays it. The two must not be in use at the same time.
  template <class Buffers, class... Arguments>
  Buffers overlay(const Arguments&... arguments) {
    const std::int64_t start = used_;
    Buffers buffers(*this, arguments...);
    used_ = start;
    return buffers;
  }

 private:
  Tensor take(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType type);

  at::ScalarType operand_;
  Tensor bytes_;
  std::int64_t used_ = 0;
  std::int64_t peak_ = 0;
};

// The bytes that Buffers(arena, arguments...) takes.
template <class Buffers, class... Arguments>
std::int64_t measure(at::ScalarType operand, const Arguments&... arguments) {
  Arena arena(operand);
  [[maybe_unused]] const Buffers buffers(arena, arguments...);
  return arena.size();
}

// Memory for one set of buffers at a time. It grows when needed, and never shrinks.
class Workspace {
 public:
  Workspace(at::Device device, at::ScalarType operand) : device_(device), operand_(operand) {}

  template <class Buffers, class... Arguments>
  Buffers lay_out(const Arguments&... arguments) {
    Arena arena(operand_, reserve(measure<Buffers>(operand_, arguments...)));
    return Buffers(arena, arguments...);
  }

 private:
  Tensor reserve(std::int64_t size);

  at::Device device_;
  at::ScalarType operand_;
  Tensor bytes_;
};

// Allocates bytes that outlive a call. On the CPU, the bytes that were released last, on any thread, serve
// the next request.
class Recycler {
 public:
  std::shared_ptr<const Tensor> take(std::int64_t size, at::Device device) const;

 private:
  struct Spare {
    std::mutex mutex;
    Tensor bytes;
  };
  std::shared_ptr<Spare> spare_ = std::make_shared<Spare>();
};

}  // namespace circuitsweep::engine
