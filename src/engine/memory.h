#pragma once

// A first touch of memory costs more than most of what the engine does with it, so buffers are reused.

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/tensors.h"

namespace circuitsweep::engine {

// Lays tensors out one after another in a run of bytes. Without bytes it only measures, and gives undefined
// tensors: the code that allocates is also the code that predicts memory.
class Arena {
 public:
  explicit Arena(at::ScalarType operand, Tensor bytes = {}) : operand_(operand), bytes_(std::move(bytes)) {}

  at::ScalarType operand() const { return operand_; }
  std::int64_t size() const { return peak_; }

  Tensor contiguous(at::IntArrayRef sizes, at::ScalarType type = at::kFloat);
  // The same from the start of a page, which a file can be read into or written from without a copy.
  Tensor paged(at::IntArrayRef sizes);
  // These two pad their outer stride, since multiples of 1 kB crowd into a few cache sets.
  Tensor matrix(std::int64_t rows, std::int64_t columns, at::ScalarType type = at::kFloat);
  Tensor stack(std::int64_t count, std::int64_t rows, std::int64_t columns, at::ScalarType type = at::kFloat);
  // A matrix for each layer; all are the same one unless `distinct`.
  std::vector<Tensor> by_layer(int layers, bool distinct, std::int64_t rows, std::int64_t columns);

  // What is taken after rewind(mark) overlays what was taken after mark().
  std::int64_t mark() const { return used_; }
  Arena& rewind(std::int64_t mark) {
    used_ = mark;
    return *this;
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

// Memory for one set of buffers at a time, which only grows.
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

// Bytes that outlive a call. On the CPU the last run to be dropped, on any thread, serves the next request.
class Recycler {
 public:
  std::shared_ptr<const Tensor> take(std::int64_t size, const at::TensorOptions& options) const;

 private:
  struct Spare {
    std::mutex mutex;
    Tensor bytes;
  };
  std::shared_ptr<Spare> spare_ = std::make_shared<Spare>();
};

}  // namespace circuitsweep::engine
